"""--axis dim:NAME: the sizes of one free dimension, each with its own inputs and reference."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial

import psutil

from ..._env.sources.source import Unavailable
from ..._formats.result import Trial
from ..._formats.verdict import Verdict
from ..._judge.make_case import make_case
from ..._judge.reference import keep_inputs
from ..._model.inputs.read import Inputs
from ..._model.inputs.resize import free_sizes, resized, size_of
from ..._model.model import Model
from ..._trial.case import TestCase
from ..._trial.log.answer import AnswerRecord
from ..._trial.setup import Setup
from ..._util import DmlBisectError, InputError, counted, limits, listed
from ..._util.text import size as in_bytes
from ..answer import Answer
from ..axis import Rule, SearchFlags
from ..finding import Conclusion
from ..options import RunOptions
from ..probe import Probe
from ..search import Search
from ..searching import SearchAxis, conclude
from ..sizes import pattern_of, search_sizes
from ..span import Span

_LARGEST_SIZE = 10**9


class DimensionAxis(SearchAxis):
    @property
    def title(self) -> str:
        return self.name.partition(":")[2]

    def value(self, setup: Setup) -> str:
        return str(setup.size)

    def named(self, *trials: Trial) -> str:
        return f"{self.title} = {listed(trial.value for trial in trials)}"

    def parse_range(self, text: str) -> Span:
        span = Span.split(text)
        numbers = re.fullmatch(r"[0-9]{1,10}:[0-9]{1,10}", str(span))
        if numbers and 0 < int(span.low) < int(span.high) <= _LARGEST_SIZE:
            return span
        advice = f"Give two sizes from 1 to {_LARGEST_SIZE}, the smaller first, as in 1:1024."
        raise InputError(f"--range {text!r} is no range.\n{advice}")

    def rules(self, options: SearchFlags) -> Iterator[Rule]:
        ends, slow = options.good or options.bad, options.fault is Verdict.SLOW
        yield ends, "--good and --bad take releases", "Give the sizes as --range LO:HI"
        yield slow, "A larger size is always slower", "Use --fault slow on another axis"
        yield options.everything, "--all is for releases", "Leave it out"

    def check_inputs(self, model: Model, inputs: Inputs) -> None:
        for each in inputs.sets:
            size_of(model, each, self.title)

    def search(self, search: Search) -> Answer:
        """Search the sizes. The answer has the inputs and the reference of the first bad one."""
        case, home, span = search.model_case, search.held(), search.options.span
        own = size_of(case.model, search.inputs.sets[0], self.title)
        sizes = range(int(span.low), int(span.high) + 1) if span else range(1, own + 1)
        if len(sizes) < 2:
            advice = "Give the sizes to try, as --range 1:1024."
            raise InputError(f"{self.title!r} is 1 in the inputs.\n{advice}")
        search = replace(search, case_for=(case_for := cache(partial(self._case, search))))
        probe = Probe[int](
            lambda: {setup.size: each for setup, each in search.verdicts().items() if setup.size},
            lambda size, _: search.attempt(self._at(home, size)),
        )
        finding = search_sizes(probe, sizes, own, search.options.fault, case.model.declared_sizes)
        ran = [outcome.record.setup for outcome in search.outcomes if outcome.record.ending]
        if shown := [self._at(home, finding.stretch.first_bad)] if finding.stretch else ran:
            search, home = replace(search, case=case_for(shown[0])), shown[0]
        return self._in_words(Answer(search, home, finding), sizes)

    def leads(self, answer: Answer) -> Iterator[tuple[str, RunOptions]]:
        search, failing = answer.search, answer.finding.fault
        for name, own in free_sizes(search.model_case.model, search.inputs.sets[0]).items():
            if own > (1 if failing else 0) and name.isprintable():
                span = Span("1", str(own if failing else max(4 * own, 64)))
                yield f"other sizes of {name!r}", answer.again(f"dim:{name}", span=span)

    def repeat(self, record: AnswerRecord, options: RunOptions) -> RunOptions:
        good, bad = record.result.last_good, record.result.first_bad
        return replace(options, span=Span(good, bad)) if good and bad else options

    def _at(self, home: Setup, size: int) -> Setup:
        """Return the setup for a size. A session that fixes this dimension follows the size."""
        fixed = self.title in dict(home.own.free_dims)
        return replace(home, size=size, own=home.own.fixing({self.title: size} if fixed else {}))

    def _case(self, search: Search, setup: Setup) -> TestCase:
        case, name, size, sets = search.model_case, self.title, setup.size or 0, search.inputs.sets
        model, folder, like = case.model, case.folder, case.reference
        shapes = {wanted.name: wanted.shape or () for wanted in model.inputs}
        needed = sum(
            array.nbytes * (size / size_of(model, each, name)) ** shapes.get(key, ()).count(name)
            for each in sets
            for key, array in each.items()
        )
        # Resizing makes several copies of the inputs, some of them in a wider type.
        if needed > (room := min(limits.INPUT_BYTES, psutil.virtual_memory().available // 16)):
            raise Unavailable(f"the inputs would be over {in_bytes(room)}, the most that fits")
        try:
            inputs = keep_inputs(folder, [resized(model, each, name, size) for each in sets])
            like_it = setup.runtime, like.tolerance, case.time_limit
            return make_case(search.runner, folder, model, inputs, *like_it)
        except (DmlBisectError, MemoryError) as error:
            model.require_unchanged()
            raise Unavailable(str(error).partition("\n")[0] or "the memory ran out") from None

    def _in_words(self, answer: Answer, sizes: range) -> Answer:
        finding, name, words = answer.finding, self.title, ""
        stretch, does = finding.stretch, answer.does(finding.fault)
        good, bad = ([*map(int, answer.values_that_are(v))] for v in (Verdict.GOOD, finding.fault))
        first, below = (stretch.first_bad, stretch.last_good) if stretch else (0, None)
        gap = range(below + 1, first + 1) if below else range(0)
        if finding.conclusion is Conclusion.NO_FAULT:
            words = f"no fault was found: {answer.all_is_well} at {name} = {listed(good)}"
        elif finding.conclusion is Conclusion.DIFFERS:
            rule = pattern_of(good, bad) or "some sizes fail and larger ones are good"
            words = (
                f"{rule}: the model {does} at {name} = {listed(bad)}, and is good at {listed(good)}"
            )
        elif below:
            exact = first if len(gap) == 1 else f"one of {gap[0]} to {first}"
            words = (
                f"the smallest {name} tried at which the model {does} is {exact}; {below} is good"
            )
        elif stretch:
            words = f"the model {does} at the sizes that were tried, {name} = {listed(bad)}"
        tried = len({trial.value for trial in answer.all_trials})
        note = f"{tried} of the {counted(len(sizes), 'size')} from {sizes[0]} to {sizes[-1]} were "
        fields = {"suspects": tuple(map(str, gap if len(gap) < 1000 else (gap[0], first)))}
        answer = conclude(replace(answer, fields=fields), words)
        return answer.with_notes(f"{note}tried, with your inputs cut or repeated.")
