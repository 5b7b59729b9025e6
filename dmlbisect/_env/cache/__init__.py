"""The cache of DLLs, sandboxes and scratch space that runs share."""
