"""From a finding to the result and its words."""
