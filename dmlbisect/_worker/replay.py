"""Makes, runs and releases the sessions of several models, as a program did."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any

from . import sessions
from .disk import own_files
from .opening import open_session
from .protocol import Action, Settings
from .repeats import has_threads


class Replay:
    """`another` makes a session of the model on trial, and `one_round` runs one on its feeds."""

    def __init__(
        self,
        order: list[Action],
        settings: Settings,
        another: Callable[[], Any],
        one_round: Callable[[Any], Iterator[dict[str, Any]]],
    ) -> None:
        self._order, self._settings = order, settings
        self._another, self._one_round = another, one_round
        self._made = {action.session: action for action in order if action.does == "make"}
        self._open: dict[int, Any] = {}

    def rounds(self) -> list[Callable[[], Iterator[dict[str, Any]]]]:
        """Return the whole order as one round, or with threads a round of each thread's models."""
        if not has_threads(self._settings):
            return [functools.partial(self._steps, self._order)]
        runs = {each.session: each for each in self._order if each.does == "run"}
        of_thread: dict[int, list[Action]] = {}
        for number, run in runs.items():
            self._make(number)
            for thread in self._made[number].threads or [0]:
                of_thread.setdefault(thread, []).append(run)
        most = self._settings["threads"]  # A pool has more threads than ever run at once.
        groups = [[*of_thread.values()][n::most] for n in range(min(most, len(of_thread)))]
        merged = ({run.session: run for own in group for run in own} for group in groups)
        return [functools.partial(self._steps, [*each.values()]) for each in merged]

    def _steps(self, actions: list[Action]) -> Iterator[dict[str, Any]]:
        for action in actions:
            if action.does == "run":
                yield from self._run(action.session)
                continue
            if action.does == "make":
                self._make(action.session)
            else:
                del self._open[action.session]
                gc.collect()
            yield {}

    def _make(self, number: int) -> None:
        model, own = self._made[number].model, self._settings_of(number)
        self._open[number] = open_session(model, own["adapter"], own) if model else self._another()

    def _run(self, number: int) -> Iterator[dict[str, Any]]:
        import numpy as np

        if not self._made[number].model:
            yield from self._one_round(self._open[number])
        for file in self._made[number].feeds:
            with own_files(), np.load(file) as feed:
                arrays = dict(feed)
            sessions.timed_run(self._open[number], arrays, self._settings_of(number))
            yield {}

    def _settings_of(self, number: int) -> Settings:
        device = {name: self._settings[name] for name in ("adapter", "backend")}
        return {**self._made[number].settings, **device}
