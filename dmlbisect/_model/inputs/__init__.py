"""The model's inputs: read as the user has them, or generated."""
