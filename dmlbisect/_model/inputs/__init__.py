"""Reads the model's inputs from the user's files, or generates them."""
