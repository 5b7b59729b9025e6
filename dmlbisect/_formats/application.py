"""The public shape of what `check` and `fix` found of a program itself."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Application:
    """docs/formats.md describes each field."""

    verdict_before: str
    exit_code_before: int | None
    verdict: str
    exit_code: int | None
    runs: int = 1
    works: bool
    applied: tuple[str, ...] = ()
    capture: str | None
    headline: str
    next_command: str | None = None
