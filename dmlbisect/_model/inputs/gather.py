"""Groups the files that --inputs names into sets of inputs."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._util import limits
from ..._util.errors import InputError
from ..._util.paths import usable
from ..model import Model
from .arrays import HOW_TO_SAVE, Array, Arrays
from .formats import UNNAMED, ByteBudget, read_file

Given = tuple[str, Arrays]  # where a set came from, and its arrays


def gather(model: Model, specs: Sequence[str]) -> list[Given]:
    """Read the sets. Files of one array join one set, until a repeated name starts the next."""
    budget, names = ByteBudget(), [wanted.name for wanted in model.inputs]
    sets: list[Given] = []
    parts: dict[str, tuple[str, Array]] = {}

    def close() -> None:
        if parts:
            where = ", ".join(spec for spec, _ in parts.values())
            sets.append((where, {name: array for name, (_, array) in parts.items()}))
            parts.clear()

    for spec in specs:
        name, path = _split(spec, names)
        found = list(_folder(path, budget) if path.is_dir() else _file(path, budget))
        lone = len(found) == 1 and len(found[0][1]) == 1 and not path.is_dir()
        part = lone and (path.suffix.lower() == ".pb" or UNNAMED in found[0][1])
        if name is None and not part:
            close()
            sets += found
        elif not lone and (len(found) > 1 or name not in found[0][1]):
            raise InputError(f"{spec} holds several arrays.\nGive it without {name}=.")
        else:
            arrays = found[0][1]
            own = next(iter(arrays)) if lone else str(name)
            name = name or _likely_name(own, path, model)
            if name in parts:
                close()
            parts[name] = spec, arrays[own]
        if len(sets) > limits.INPUT_SETS:
            raise InputError(f"There are over {limits.INPUT_SETS} sets of inputs.\nGive fewer.")
    close()
    return sets


def _split(spec: str, names: Sequence[str]) -> tuple[str | None, Path]:
    """Split NAME=FILE into a name and a path, either of which may contain an equals sign."""
    cuts = [(spec[: m.start()], spec[m.end() :]) for m in re.finditer("=", spec)]
    ways = [(None, spec), *sorted(cuts, key=lambda cut: cut[0] not in names)]
    for name, text in ways:
        if text and os.path.exists(path := usable(Path(text), room=40)):
            return name, path
    missing = next((text for name, text in cuts if name in names), spec)
    raise InputError(f"There is no inputs file at {missing}.\nSave one with {HOW_TO_SAVE}.")


def _likely_name(own: str, path: Path, model: Model) -> str:
    """Choose the input for an array by its own name, its file's name, or the only input."""
    names = [wanted.name for wanted in model.inputs]
    required = [wanted.name for wanted in model.inputs if not wanted.optional]
    numbered = re.fullmatch(r"input_(\d{1,6})", path.stem) if path.suffix == ".pb" else None
    placed = required[int(numbered[1]) :][:1] if numbered else []
    only = required if len(required) == 1 else []
    if found := [name for name in (own, path.stem, *placed, *only) if name in names]:
        return found[0]
    raise InputError(
        f"It is not known which input {path} is for. The model takes {', '.join(required)}.\n"
        f"Name it, as in: --inputs NAME={path}"
    )


def _file(path: Path, budget: ByteBudget) -> Iterator[Given]:
    sets = read_file(path, budget)
    for number, arrays in enumerate(sets, 1):
        yield f"{path}, set {number}," if len(sets) > 1 else str(path), arrays


def _folder(folder: Path, budget: ByteBudget) -> Iterator[Given]:
    """Yield the sets of inputs in a folder that has ONNX's layout for test data."""
    for each in _numbered(folder, "test_data_set_", "") or [folder]:
        files = _numbered(each, "input_", ".pb")
        if not files:
            raise InputError(
                f"{each} holds no input_0.pb and no test_data_set_0.\nName the files themselves."
            )
        tensors = [pair for file in files for pair in read_file(file, budget)[0].items()]
        named = len({name for name, _ in tensors} - {UNNAMED}) == len(tensors)
        places = (file.stem.replace("input", "arr") for file in files)
        by_place = zip(places, (array for _, array in tensors), strict=False)
        yield str(each), dict(tensors if named else by_place)


def _numbered(folder: Path, start: str, end: str) -> list[Path]:
    found = {
        int(match[1]): path
        for path in folder.iterdir()
        if (match := re.fullmatch(rf"{start}(\d+){re.escape(end)}", path.name))
    }
    return [found[number] for number in sorted(found)]
