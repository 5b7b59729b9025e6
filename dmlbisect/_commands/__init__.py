"""The commands that use a run or a machine: `pin`, `report`, `doctor`, `selftest`, the lists."""
