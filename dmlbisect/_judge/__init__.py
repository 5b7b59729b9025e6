"""From outputs and evidence to verdicts."""
