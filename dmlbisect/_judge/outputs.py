"""Judges the outputs of one run: by a close match, or else stage by stage, or else as a whole."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .._formats.difference import Difference, Tolerance, Zone
from .._formats.tensor import Tensor, in_memory
from .._model import graph
from .._trial.feeds import Feed, StepFeed, save_feed
from .blank import blankness
from .caches import without_unused_rows
from .closeness import SAME, Closeness, like_rounding, of_drift
from .compare import compare
from .cpu import Cpu
from .cuts import MOST_BYTES, Cuts
from .expectation import Expectation, Judged, ValueAt
from .judgement import ABOVE_NOISE
from .quick import by_tolerance, described, is_close
from .stages import Expose, Stages
from .top_classes import top_agreement
from .weigh import AGREES, Found, Weighing

_MOST_ROUNDS = 3  # of leaving out cuts that bring a fault of their own
_BOTH_ROUND = 2  # Two runs that both round may be so much further apart than one is from the CPU.
_TELLING = 64  # Fewer labels than this can be right by chance.
_LOUDER = 4  # No amplifier tips in a healthy run that does not in draws with so much more noise.
_MOST_DRIFT = 0.1  # Healthy stages make no output good that is further off than this share.

_AMPLIFIED = (
    "The model amplifies rounding, so {} was judged in stages. Each stage agrees with the CPU when "
    "both start from the same values, though the outputs themselves may differ by much more than a "
    "rounding step."
)
_MAY_JUMP = (
    ", but the model amplifies rounding, and a little more of it changes the CPU's result so"
)


def judge_outputs(
    whole: Expectation,
    given: Judged,
    expose: Expose,
    tolerance: Tolerance | None = None,
    wanted: Collection[ValueAt] | None = None,
) -> Found:
    """Return the difference of each `wanted` output, by default of all.

    The steps after a wrong one start from a wrong state, and may be left out.
    """
    expected = whole.values
    given = {value: _in_use(whole, value, given.get(value)) for value in expected}
    wanted = [*expected] if wanted is None else wanted
    if tolerance:
        return {value: by_tolerance(given[value], expected[value], tolerance) for value in wanted}
    left = [value for value in wanted if not is_close(given[value], expected[value], SAME)]
    if not left and not any(map(is_telling, expected.values())):
        left = [*wanted]
    found = {value: AGREES for value in wanted if value not in left}
    if left:
        with whole.cpu.runner.space.progress.working("Judging the outputs"):
            found |= _Judging(whole, given, expose, Cuts(whole.model)).differences(left)
    return {
        value: _in_words(found[value], given[value], expected[value])
        for value in wanted
        if value in found
    }


def stages_of(
    whole: Expectation, given: Judged, expose: Expose, number: int
) -> tuple[Stages, Found] | None:
    """Weigh the stages on one set of inputs. A model with no layers is cut after each node."""
    given = {value: _in_use(whole, value, given.get(value)) for value in whole.values}
    judging = _Judging(whole, given, expose, cuts := Cuts(whole.model))
    outputs, feed = [each for each in given if each.number == number], judging.own_feeds()[number]
    names, _ = cuts.chosen({output.name for output in outputs}, feed)
    names = names or [*filter(cuts.is_quiet, cuts.every(feed))]
    return judging.local(outputs, whole.cpu, names, {number: feed})


def is_telling(output: Tensor) -> bool:
    """Tell whether a fault in any node would be likely to change this output."""
    has_digits = output.dtype.kind == "f" or output.size >= _TELLING
    return has_digits and not blankness(output)


def _in_use(whole: Expectation, value: ValueAt, actual: Tensor | None) -> Tensor | None:
    if actual is None or value.name not in whole.caches:
        return actual
    return without_unused_rows(actual, whole.values[value])


def _in_words(found: Difference, actual: Tensor | None, expected: Tensor) -> Difference:
    if not found.words:
        found = replace(described(actual, expected, found.zone), notes=found.notes, cuts=found.cuts)
    is_open = found.zone in (Zone.BETWEEN, Zone.UNJUDGED) or _AMPLIFIED in found.notes
    return found.noting(*top_agreement(actual, expected)) if is_open else found


@dataclass(frozen=True)
class _Judging:
    whole: Expectation
    given: Judged
    expose: Expose
    cuts: Cuts

    def differences(self, outputs: Sequence[ValueAt]) -> Found:
        """Take as many sets of inputs at a time as their inner values have room for."""
        feeds = self.own_feeds()
        numbers = sorted({output.number for output in outputs})
        largest = max((feeds[number] for number in numbers), key=_bytes_of)
        names, size = self.cuts.chosen({output.name for output in outputs}, largest)
        if not names or self.whole.cpu.is_stand_in:
            return self._as_a_whole(outputs, (), is_cut=False)
        found, count = Found(), max(1, MOST_BYTES // max(size, 1))
        for start in range(0, len(numbers), count):
            some = {number: feeds[number] for number in numbers[start : start + count]}
            own = [output for output in outputs if output.number in some]
            if own := self._unspoilt(own, found):
                with self.whole.cpu.for_a_while() as cpu:
                    found |= self._of_some(own, cpu, names, some)
        return found

    def local(
        self, outputs: Sequence[ValueAt], cpu: Cpu, names: Sequence[str], feeds: Mapping[int, Feed]
    ) -> tuple[Stages, Found] | None:
        """Measure and weigh the stages, without the cuts that bring a fault of their own."""
        for _ in range(_MOST_ROUNDS):
            if not (stages := Stages.measured(cpu, self.cuts, names, feeds, self.expose)):
                break
            local = stages.weighed(outputs)
            if not (misleading := self._misleading(stages, local, outputs)):
                return stages, local
            names = [name for name in stages.names if name not in misleading]
        return None

    def _of_some(
        self, outputs: Sequence[ValueAt], cpu: Cpu, names: Sequence[str], feeds: Mapping[int, Feed]
    ) -> Found:
        found, accounted = Found(), list[ValueAt]()
        if measured := self.local(outputs, cpu, names, feeds):
            stages, local = measured
            found = self._by_stages(stages, local, outputs)
            right = [output for output in outputs if _are_good(stages.leading_to(output), local)]
            accounted = [each for each in right if self._is_like(each, stages.exposed[each])]
            found |= self._by_drift(stages, self._unspoilt(accounted, found))
        left = self._unspoilt([output for output in outputs if output not in found], found)
        return found | self._as_a_whole(left, accounted, is_cut=True)

    def _misleading(self, stages: Stages, local: Found, outputs: Sequence[ValueAt]) -> set[str]:
        """Return the cuts whose values may be wrong only because they are outputs.

        The next stage then disagrees too, since it has read the right value. Or else the output is
        worse than that of the uncut model.
        """
        wrong = {value for value, found in local.items() if found.zone is Zone.BEYOND}
        misleading: set[ValueAt] = set()
        for output in outputs:
            path = stages.leading_to(output)
            if not (own := wrong.intersection(path)):
                continue
            if not self._is_no_worse(output, stages.exposed.get(output)):
                misleading |= own - {output} or stages.feeding(output)
            elif self._is_near(output) or any(v.name in self.cuts.amplified for v in path):
                misleading |= own & {before for value in own for before in stages.feeding(value)}
        return {value.name for value in misleading}

    def _by_stages(self, stages: Stages, local: Found, outputs: Sequence[ValueAt]) -> Found:
        """Return the differences of the outputs that have a stage which is off."""
        found = Found()
        for output in outputs:
            path = [value for value in stages.leading_to(output) if value in local]
            for zone in (Zone.BEYOND, Zone.BETWEEN):
                off = [value for value in path if local[value].zone is zone]
                if off and self._is_no_worse(output, stages.exposed.get(output)):
                    found[output] = self._blamed(output, stages, off, local[off[0]])
                    break
        return found

    def _blamed(
        self, output: ValueAt, stages: Stages, off: Sequence[ValueAt], stage: Difference
    ) -> Difference:
        """Describe an output by the first of the stages that are `off`."""
        cuts = tuple(value.name for value in stages.leading_to(output)[:-1])
        own = described(self.given[output], self.whole.values[output], stage.zone)
        own = replace(own, cuts=cuts, notes=stage.notes, is_disputed=stage.is_disputed)
        maker = self.cuts.makers.get(off[0].name)
        where = f"the result of the {graph.label(maker)}" if maker and off[0] != output else "it"
        there = f"from the same values on both sides, {where} {stage.words}"
        if stage.zone is not Zone.BEYOND:
            doubt = f"; {there}{stage.doubt or ABOVE_NOISE}"
            return replace(own, doubt=doubt)
        origins = tuple(value.name for value in off)
        if off[0] != output and self._is_near(output):
            words = f"is hardly off as a whole, but {there}"
            return replace(own, words=words, origins=origins, is_faint=True)
        words = own.words if off[0] == output else f"{own.words}; {there}"
        return replace(own, words=words, origins=origins)

    def _by_drift(self, stages: Stages, outputs: Sequence[ValueAt]) -> Found:
        """Judge outputs whose stages are all healthy. Their rounding must not have added up.

        A stage that runs out of range can agree with the CPU, and still spoil the output.
        """
        found = {output: AGREES for output in outputs if self._is_near(output)}
        left = [output for output in outputs if output not in found]
        if not (left and (coarse := stages.at_amplifiers).names):
            return found
        drift = coarse.weighed(left, lambda _: of_drift(self.whole.cpu.arithmetic))
        drift = {value: AGREES if _is_drift(each) else each for value, each in drift.items()}
        for output in left:
            path = coarse.leading_to(output)
            if not (path[:-1] and drift.keys() & path):
                continue
            if _are_good(path, drift):
                cuts = tuple(value.name for value in path[:-1])
                found[output] = replace(AGREES, cuts=cuts, notes=(_AMPLIFIED,))
            else:
                worst = max(filter(drift.__contains__, path), key=lambda value: drift[value].zone)
                found[output] = self._blamed(output, coarse, [worst], drift[worst])
        return found

    def _as_a_whole(
        self, outputs: Sequence[ValueAt], accounted: Collection[ValueAt], *, is_cut: bool
    ) -> Found:
        """Judge by the noise of the whole model. Healthy stages may have `accounted` for some."""

        def closeness(name: str) -> Closeness:
            return SAME if is_cut else like_rounding(self.cuts.epsilon_of(name, ()))

        def matters(value: ValueAt, wrong: Collection[ValueAt]) -> bool:
            return not self.whole.has_steps or all(value.number <= w.number for w in wrong)

        given = {output: self.given[output] for output in outputs}
        found = Weighing(self.whole, given, closeness, self.cuts.can_jump, matters).differences()
        louder = self.whole.louder(_LOUDER)
        for output, each in found.items():
            if output in accounted and _is_drift(each):
                found[output] = replace(AGREES, notes=(_AMPLIFIED,))
            elif each.zone is Zone.BEYOND and self._may_have_jumped(output, louder):
                found[output] = replace(each, zone=Zone.UNJUDGED, doubt=_MAY_JUMP, notes=())
        return found

    def _may_have_jumped(self, output: ValueAt, louder: Expectation) -> bool:
        """Tell whether rounding at an amplifier, which the draws may miss, explains an output."""
        if not self.cuts.can_jump(output.name) or louder.noises.problem:
            return False
        return compare(self.given[output], louder.noises.references[output]).zone is not Zone.BEYOND

    def _is_near(self, output: ValueAt) -> bool:
        closeness = of_drift(self.whole.cpu.arithmetic)
        return is_close(self.given[output], self.whole.values[output], replace(closeness, flips=0))

    def _is_like(self, output: ValueAt, exposed: Tensor | None) -> bool:
        """Tell whether the uncut model differs from the cut one by no more than the CPU does."""
        if exposed is None:
            return False
        expected, exposed = self.whole.values[output], _in_use(self.whole, output, exposed)
        assert exposed is not None
        return is_close(self.given[output], exposed, SAME, expected, _BOTH_ROUND)

    def _is_no_worse(self, output: ValueAt, exposed: Tensor | None) -> bool:
        """Tell whether the cut model is as near to the CPU as the uncut one, and so like it."""
        expected, actual = self.whole.values[output], self.given[output]
        exposed = _in_use(self.whole, output, exposed)
        if exposed is None or actual is None:
            return exposed is actual
        if self._is_like(output, exposed):
            return True
        own, other = (described(each, expected, Zone.BEYOND) for each in (actual, exposed))
        if not (own.is_numeric and other.is_numeric):
            return not own.is_numeric
        if own.relative_error is None or other.relative_error is None:
            return other.misfits <= _BOTH_ROUND * own.misfits
        return other.relative_error <= _BOTH_ROUND * own.relative_error

    def _unspoilt(self, outputs: Sequence[ValueAt], found: Found) -> list[ValueAt]:
        """Leave out the steps after a wrong one."""
        wrong = [value.number for value, each in found.items() if each.zone is Zone.BEYOND]
        last = min(wrong, default=math.inf) if self.whole.has_steps else math.inf
        return [output for output in outputs if output.number <= last]

    def own_feeds(self) -> dict[int, Feed]:
        """Give each step the state that the judged side had there, and not the CPU's."""
        feeds, state = dict[int, Feed](), dict[str, Path]()
        folder = self.whole.cpu.new_folder() if self.whole.has_steps else None
        for number, feed in self.whole.feeds.items():
            feeds[number] = {**feed, **state}
            if folder and isinstance(feed, StepFeed):
                outputs = ((fed, self.given.get(ValueAt(number, name))) for name, fed in feed.carry)
                renewed = {fed: in_memory(t) for fed, t in outputs if t is not None and t.size}
                state |= save_feed(renewed, folder, str(number))
        return feeds


def _is_drift(found: Difference) -> bool:
    """Tell whether an undecided value is off only as far as healthy stages may carry it."""
    is_open = found.zone in (Zone.BETWEEN, Zone.UNJUDGED) and not found.is_disputed
    share = found.relative_error
    return is_open and found.is_numeric and share is not None and share <= _MOST_DRIFT


def _are_good(path: Iterable[ValueAt], found: Found) -> bool:
    return all(value in found and found[value].zone is Zone.WITHIN for value in path)


def _bytes_of(feed: Feed) -> int:
    return sum(file.stat().st_size for file in feed.values())
