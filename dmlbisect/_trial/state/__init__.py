"""Runs a model with state step by step, as its application does."""
