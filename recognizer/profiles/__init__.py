"""Personal profiles: how one person shows each emotion."""
