"""Decides which trials to run, and what they add up to."""
