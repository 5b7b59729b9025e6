"""All that the answer of a search among releases is worded from."""

from dataclasses import dataclass
from pathlib import Path

from ..._judge.verdict import Verdict
from ..._search.question import Conclusion, Finding, Question, Stretch
from ..._trial.log.result import Trial
from ..._util.version import Version
from .scene import Scene


@dataclass(frozen=True)
class OutputFinding:
    """What a search found for one output alone."""

    name: str
    label: str
    conclusion: Conclusion
    stretch: Stretch
    runtime: Version


@dataclass(frozen=True)
class Facts:
    scene: Scene
    question: Question
    finding: Finding
    first: Finding  # under the user's own runtime, if the search stepped back from it
    own_runtime: str
    recommended_dll: Path | None = None
    still_hidden: str = ""  # why no older runtime helped, if one was wanted
    converted: Path | None = None  # the model that the older runtime ran in place of the user's
    converted_for: tuple[Version, ...] = ()  # every runtime that ran such a model
    outputs: tuple[OutputFinding, ...] = ()  # where the outputs go wrong on different releases

    @property
    def stepped_back(self) -> bool:
        return self.scene.axis == "directml" and self.scene.setup.onnxruntime != self.own_runtime

    @property
    def on_own_runtime(self) -> Trial | None:
        """The last trial of the newest good release under the user's own runtime."""
        wanted = str(self.finding.recommended), self.own_runtime or None
        return next(
            (t for t in self.scene.trials[::-1] if (t.value, t.onnxruntime) == wanted), None
        )

    @property
    def keeps_runtime(self) -> bool:
        """Whether the newest good release is good with the user's own runtime and model too."""
        trial = self.on_own_runtime
        return trial is not None and trial.verdict == Verdict.GOOD.value

    @property
    def recommended(self) -> Version | None:
        """The newest good release, unless only a converted model runs with it."""
        return None if self.converted and not self.keeps_runtime else self.finding.recommended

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
