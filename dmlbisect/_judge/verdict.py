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
    OTHER_ERROR = "other error"  # how a search sees an error that is not the one sought

    @property
    def is_failure(self) -> bool:
        return self not in (Verdict.GOOD, Verdict.UNTESTABLE, Verdict.OTHER_ERROR)
