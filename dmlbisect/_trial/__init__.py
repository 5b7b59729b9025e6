"""Runs trials: the workspace, the workers, the reference, and the lab that a search asks."""
