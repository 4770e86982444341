"""A self-study tutor that adapts to answers and expressions, and says why."""
