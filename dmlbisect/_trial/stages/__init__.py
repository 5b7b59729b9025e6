"""Judging in stages: where a model is cut, and the runs that measure each stage."""
