"""The expectation of a case, whose noise and second opinions are kept in its run folder."""

from collections.abc import Collection, Mapping, Sequence

from .._trial.case import TestCase, feeds_of
from .._trial.log.folder import RunFolder
from .._trial.log.records import NoiseRecord, OpinionsRecord, OutputNoise
from .._trial.reference import Reference
from .._util import files
from .bounds import OutputReference
from .cpu import Cpu
from .expectation import Expectation, Noises, SecondOpinions, ValueAt, Values, values_of
from .noise import Noise

METHOD = 7  # This is part of the key of all that the judge logs. Raise it when the judge changes.


class LoggedExpectation(Expectation):
    """What it measures is appended to the log with `write`, or else kept only in memory."""

    def __init__(self, cpu: Cpu, case: TestCase, *, write: bool = True) -> None:
        self._folder, self._record, self._write = case.folder, case.reference.record, write
        self._key = files.text_digest(METHOD, self._record.key)
        feeds = feeds_of(case.folder, self._record.inputs, 1, self._record.carry)
        model = cpu.runner.space.variants(case.model).original
        super().__init__(cpu, model, dict(enumerate(feeds)), expected_values(case.reference))

    def only(self, wanted: Collection[ValueAt]) -> Expectation:
        return self

    def _measured_noises(self) -> Noises:
        if (record := self._folder.last(NoiseRecord, self._key)) and self._folder.has(
            record.tensors
        ):
            return self._loaded_noises(record)
        noises = super()._measured_noises()
        if self._write:
            outputs: list[dict[str, OutputNoise]] = [{} for _ in self.feeds]
            for value, reference in noises.references.items():
                outputs[value.number][value.name] = self._kept_noise(reference.noise)
            self._folder.append(record := NoiseRecord(self._key, outputs, noises.problem))
            return self._loaded_noises(record)
        return noises

    def _kept_noise(self, noise: Noise) -> OutputNoise:
        keep = self._folder.keep_tensor
        alternatives = dict.fromkeys(map(keep, noise.alternatives))
        responses = (*noise.responses.items(),)
        return OutputNoise(keep(noise.amplitude), noise.size_move, responses, (*alternatives,))

    def _loaded_noises(self, record: NoiseRecord) -> Noises:
        load, references = self._folder.tensor, {}
        for value, tensor in self.values.items():
            kept = record.outputs[value.number][value.name]
            others = [*map(load, kept.alternatives)]
            noise = Noise(load(kept.amplitude), kept.size_move, dict(kept.responses), others)
            references[value] = OutputReference(tensor, noise)
        return Noises(references, record.problem)

    def _asked_opinions(self) -> SecondOpinions:
        record = self._folder.last(OpinionsRecord, self._key)
        if record and self._folder.has(record.tensors):
            return self._loaded_opinions(record)
        opinions = super()._asked_opinions()
        if self._write:
            ways = {way: self._kept_values(values) for way, values in opinions.ways.items()}
            self._folder.append(record := OpinionsRecord(self._key, ways, {**opinions.cpu_faults}))
            return self._loaded_opinions(record)
        return opinions

    def _kept_values(self, values: Values) -> list[dict[str, str]]:
        sets: list[dict[str, str]] = [{} for _ in self.feeds]
        for value, tensor in values.items():
            sets[value.number][value.name] = self._folder.keep_tensor(tensor)
        return sets

    def _loaded_opinions(self, record: OpinionsRecord) -> SecondOpinions:
        ways = {way: stored_values(self._folder, sets) for way, sets in record.opinions.items()}
        return SecondOpinions(ways, record.cpu_faults)


def expected_values(reference: Reference) -> Values:
    tensor = reference.folder.tensor
    return {ValueAt(o.number, o.name): tensor(o.expected.tensor) for o in reference.outputs()}


def stored_values(folder: RunFolder, sets: Sequence[Mapping[str, str]]) -> Values:
    runs = [{name: folder.tensor_path(tensor) for name, tensor in each.items()} for each in sets]
    return values_of(range(len(runs)), runs)
