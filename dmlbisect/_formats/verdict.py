"""The verdicts that a trial can get."""

from enum import Enum


class Verdict(Enum):
    GOOD = "good"
    WRONG = "wrong"
    ERROR = "error"
    CRASH = "crash"
    HANG = "hang"
    SLOW = "slow"
    UNTESTABLE = "untestable"
    OTHER_ERROR = "other error"  # A search uses this for an error that it is not seeking.

    @property
    def is_failure(self) -> bool:
        return self not in (Verdict.GOOD, Verdict.UNTESTABLE, Verdict.OTHER_ERROR)
