"""The run folder, which holds what was measured."""
