"""Random changes to batches of pictures: where they are cut, how they are lit, and what hides them."""
