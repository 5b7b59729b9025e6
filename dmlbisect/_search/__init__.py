"""From verdicts to the next trial, and in the end to a finding. No I/O."""
