"""Rewrites of a model that avoid DirectML's faults."""
