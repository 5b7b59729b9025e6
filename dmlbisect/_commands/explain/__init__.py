"""The `explain` command, which finds the guilty nodes, a small model and workarounds."""
