"""Takes names and paths out of a result. All text of a kit leaves a machine through here."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from .._formats.kit import GpuFinding, KitResult, ModelFinding
from .._report.privacy import Scrubber, private_here
from .._util.text import one_line

# All of a path but its last part. Its folders may have spaces in their names.
_FOLDERS = re.compile(
    r"(?:(?:\\\\\?\\)?(?:\b[A-Za-z]:|<\w+>)|(?<==))(?:[\\/]+[^\\/:*?\"<>|]+(?=[\\/]))*[\\/]+"
)


class Public:
    def __init__(self, folders: Iterable[Path]) -> None:
        self._scrub = Scrubber([private_here({"<folder>": folder}) for folder in folders])

    def text(self, text: str) -> str:
        return text and one_line(_FOLDERS.sub("", self._scrub(text)), 900)

    def result(self, result: KitResult) -> KitResult:
        return replace(
            result,
            headline=self.text(result.headline),
            running=result.running and self.text(result.running),
            application=result.application and self.text(result.application),
            gpus=(*map(self._gpu, result.gpus),),
        )

    def _gpu(self, gpu: GpuFinding) -> GpuFinding:
        return replace(gpu, models=(*map(self._finding, gpu.models),))

    def _finding(self, finding: ModelFinding) -> ModelFinding:
        """The names of nodes stay whole, since a cure goes by them."""
        reason, session = self.text(finding.reason), self.text(finding.session)
        notes = (*map(self.text, finding.notes),)
        return replace(finding, reason=reason, session=session, notes=notes)
