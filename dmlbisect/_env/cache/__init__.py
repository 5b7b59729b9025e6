"""Keep the DLLs, sandboxes and scratch folders that runs share."""
