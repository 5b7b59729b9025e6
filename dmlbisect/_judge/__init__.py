"""Compares outputs with the reference, and turns the measurements into verdicts."""
