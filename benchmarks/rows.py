"""A row of the speed table."""

from dataclasses import dataclass

HEADING = f"| What | dmlbisect | Against | Ratio | Goal |\n|{' --- |' * 5}"


@dataclass(frozen=True)
class Row:
    what: str
    ours: float
    other: float
    unit: str
    other_is: str
    goal: float | None = None  # the largest ratio

    def __str__(self) -> str:
        ours, other = (f"{float(f'{x:.3g}'):g} {self.unit}" for x in (self.ours, self.other))
        ratio, goal = self.ours / self.other, f"{self.goal:.3g}" if self.goal else ""
        digits = 3 if 1 <= ratio < 1.1 else 2
        return f"| {self.what} | {ours} | {other} {self.other_is} | {ratio:.{digits}g} | {goal} |"
