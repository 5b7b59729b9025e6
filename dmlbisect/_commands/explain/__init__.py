"""From a finished run to its guilty nodes, a small model and workarounds."""
