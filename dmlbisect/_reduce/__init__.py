"""Shrinks a model to the nodes that cause its fault."""
