"""The files that repeat a run: repro.py, and the model and inputs where they may be shared."""

import pprint
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .._application.standalone import standalone
from .._env.providers import install_line
from .._model.graph import messages
from .._model.inputs.arrays import npz_bytes
from .._model.model import load, read_model_again
from .._trial.log.answer import OutputRecord
from .._trial.log.folder import CONVERTED
from .._util import InputError, Version
from .._worker.opening import EMPTY_MODEL
from .._worker.protocol import Settings
from . import repro
from .privacy import Scrubber, is_a_path
from .run import MODEL_NAME, ReportedRun, input_names

Member = tuple[str, bytes | Path]
_PLACEHOLDER = "RUN: dict[str, Any] = {}"


def script(run: ReportedRun, small: Sequence[Path]) -> bytes:
    """Return repro.py, which runs the `small` model and inputs by default, if there are any."""
    answer, result = run.answer, run.result

    def case(model: str, inputs: list[str], outputs: Sequence[OutputRecord]) -> dict[str, Any]:
        limits = [
            {"output": run.scrub(o.name), "id": repro.name_id(o.name), "inputs": o.number}
            | asdict(o.limit)
            | ({"cache": True} if o.is_cache else {})
            for o in outputs
        ]
        return {"model": model, "inputs": inputs, "limits": limits}

    whole = case(MODEL_NAME, input_names(answer), answer.outputs)
    carry = {repro.name_id(output): repro.name_id(fed) for output, fed in answer.reference.carry}
    cases = [whole | ({"carry": carry} if carry else {})]
    if small and run.explanation:
        found = run.explanation.small
        known = {"sha256": found.model_sha256}
        cases.insert(0, known | case(small[0].name, [small[1].name], found.outputs))
    runtime = Version.parse(answer.setup.onnxruntime)
    ways = {s.session_name: s.session for s in (answer.setup, *(t.setup for t in answer.trials))}
    settings = {
        "fault": result.fault or answer.asked.fault or "wrong",
        "onnxruntime": str(runtime),
        "install": install_line(runtime, run.provider),
        "backend": run.provider.backend,
        "adapter": answer.setup.adapter.index,
        "settings": {name: _described(way, run.scrub) for name, way in ways.items()},
        "quantised": answer.arithmetic.quantised,
        "cpu_level": answer.reference.optimisation,
        "timeout": answer.asked.timeout,
        "probe": EMPTY_MODEL.hex(),
        "cases": cases,
    }
    filled = _PLACEHOLDER.replace("{}", pprint.pformat(settings, width=130, sort_dicts=False))
    return standalone(Path(repro.__file__)).replace(_PLACEHOLDER, filled, 1).encode()


def _described(settings: Settings, scrub: Scrubber) -> Settings:
    texts = {name: settings[name].items() for name in ("config", "provider")}
    return settings | {name: {k: scrub(v) for k, v in each} for name, each in texts.items()}


def private_members(run: ReportedRun, largest: int) -> Iterator[Member]:
    """Yield the model, weights and inputs. A model over `largest` bytes is not scrubbed."""
    reference = run.answer.reference
    model = read_model_again(Path(reference.model), reference.model_sha256)
    small = model.path.stat().st_size <= largest
    yield MODEL_NAME, without_traces(model.path, run.scrub) if small else model.path
    for part in model.parts[1:]:
        yield part.relative_to(model.path.parent).as_posix(), part
    for part in (
        (run.folder.path / CONVERTED.parent).glob("*") if run.result.converted_model else ()
    ):
        content = without_traces(part, run.scrub) if part.name == CONVERTED.name else part
        yield part.relative_to(run.folder.path).as_posix(), content
    for name, tensors in zip(input_names(run.answer), reference.inputs, strict=False):
        if not run.folder.has(tensors.values()):
            raise InputError(
                f"The inputs are gone from {run.folder.path}.\nRun the same `dmlbisect run` again."
            )
        yield name, npz_bytes({key: run.folder.array(tensor) for key, tensor in tensors.items()})


def without_traces(path: Path, scrub: Scrubber) -> bytes | Path:
    """Scrub the stack traces, with home paths, that exporters leave in a model's metadata."""
    model = load(path)
    if changed := is_a_path(model.graph.name):
        model.graph.name = "graph"
    for message in messages(model):
        for field, value in message.ListFields():
            if field.name == "doc_string":
                changed |= scrub(value) != value
                setattr(message, field.name, scrub(value))
            elif field.name == "metadata_props":
                for entry in value:
                    changed |= scrub(entry.value) != entry.value
                    entry.value = scrub(entry.value)
    return model.SerializeToString() if changed else path
