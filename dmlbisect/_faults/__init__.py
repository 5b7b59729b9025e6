"""DirectML's known faults, and the rewrites of a model that avoid faults."""
