"""Models of the judge's benchmark on which DirectML really differs from the CPU, and why."""

TRUE_DIFFERENCES: dict[str, str] = {}
