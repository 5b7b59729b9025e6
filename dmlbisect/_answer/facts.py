"""All that the answer of a search among releases is worded from."""

from dataclasses import dataclass
from pathlib import Path

from .._judge.evidence import Verdict
from .._search.question import Finding, Question
from .scene import Scene


@dataclass(frozen=True)
class Facts:
    scene: Scene
    question: Question
    finding: Finding
    first: Finding  # under the user's own runtime, if the search stepped back from it
    own_runtime: str
    recommended_dll: Path | None = None
    still_hidden: str = ""  # why no older runtime helped, if one was wanted

    @property
    def own_is_bad(self) -> bool:
        """Whether the user has a release, and it was not shown good."""
        own = self.question.own
        return own is not None and self.first.verdicts.get(own) is not Verdict.GOOD

    @property
    def reproduced(self) -> bool | None:
        """Whether --bad, or else the user's release, failed. None if there is no such verdict."""
        anchor = self.question.anchor
        verdict = self.first.verdicts.get(anchor) if anchor else None
        if verdict is Verdict.GOOD:
            return False
        return True if verdict and verdict is self.first.fault else None
