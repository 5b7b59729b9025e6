"""Groups the files that --inputs names into sets of inputs."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..._util import InputError, limits
from ..._util.paths import usable
from ..model import Model
from . import raw
from .arrays import HOW_TO_SAVE, Array, Arrays, as_sequence
from .bind import extra_names
from .convert import type_name
from .formats import UNNAMED, ByteBudget, read_file, read_sequence
from .resize import free_sizes
from .shapes import parse_shapes, sizes_in

Given = tuple[str, Arrays]  # where a set came from, and its arrays


@dataclass
class Gathering:
    """Reads the sets. Files of one array join one set, until a repeated name starts the next."""

    model: Model
    shapes: Sequence[str]
    fixed: Mapping[str, int]  # the sizes that the session fixes
    sets: list[Given] = field(default_factory=list)
    raw_notes: list[str] = field(default_factory=list)  # how each raw dump was read
    _parts: dict[str, tuple[str, Arrays | Path]] = field(default_factory=dict)
    _budget: ByteBudget = field(default_factory=ByteBudget)

    def read(self, specs: Sequence[str]) -> list[Given]:
        for spec in specs:
            try:
                self._add(spec, *_split(spec, [wanted.name for wanted in self.model.inputs]))
            except OSError as error:
                raise InputError(
                    f"{spec} can't be read: {error.strerror}.\nCheck permissions."
                ) from None
            if len(self.sets) > limits.INPUT_SETS:
                raise InputError(f"There are over {limits.INPUT_SETS} sets of inputs.\nGive fewer.")
        self._close()
        return self.sets

    def _add(self, spec: str, name: str | None, path: Path) -> None:
        if path.is_dir() and name is None:
            self._close()
            return self._add_folder(path)
        if raw.is_raw(path):
            self._budget.take(path.stat().st_size, path)
            return self._add_part(name or _likely_name("", path, self.model), spec, path)
        if sequence := self._sequence_in(path, name):
            return self._add_part(sequence[0], spec, as_sequence(*sequence))
        if path.is_dir():
            raise InputError(f"{spec} is a folder.\nGive it without {name}=.")
        found = list(_file(path, self._budget, self.model))
        lone = len(found) == 1 and len(found[0][1]) == 1
        if name is None and not (lone and (path.suffix.lower() == ".pb" or UNNAMED in found[0][1])):
            self._close()
            self.sets += found
        elif not lone and (len(found) > 1 or name not in found[0][1]):
            raise InputError(f"{spec} holds several arrays.\nGive it without {name}=.")
        else:
            own = next(iter(found[0][1])) if lone else str(name)
            name = name or _likely_name(own, path, self.model)
            self._add_part(name, spec, {name: found[0][1][own]})
        return None

    def _add_folder(self, folder: Path) -> None:
        """Read a folder that has ONNX's layout for test data, or holds one set of raw dumps."""
        for each in _numbered(folder, "test_data_set_", "") or [folder]:
            files = _numbered(each, "input_", ".pb") or sorted(filter(raw.is_raw, each.iterdir()))
            if not files:
                raise InputError(
                    f"{each} holds no input_0.pb, no test_data_set_0 and no .bin or .raw file.\n"
                    "Name the files themselves."
                )
            if files[0].suffix == ".pb" and not any(w.sequence for w in self.model.inputs):
                self.sets.append((str(each), _tensors(files, self._budget)))
                continue
            for file in files:
                self._add(str(file), None, file)
            self._close()

    def _sequence_in(self, path: Path, name: str | None) -> tuple[str, list[Array]] | None:
        """Read a .pb file as a sequence if its input is one, since the file itself does not say."""
        sequences = [wanted.name for wanted in self.model.inputs if wanted.sequence]
        if sequences and path.suffix.lower() == ".pb":
            name = name or next(iter(_likely_names("", path, self.model)), None)
            if name in sequences:
                return str(name), read_sequence(path, self._budget)
        return None

    def _add_part(self, name: str, spec: str, content: Arrays | Path) -> None:
        if name not in [wanted.name for wanted in self.model.inputs]:
            taken = ", ".join(str(w) for w in self.model.inputs if not w.optional)
            raise InputError(f"{spec}: the model has no input {name!r}.\nIt takes {taken}.")
        if name in self._parts:
            self._close()
        self._parts[name] = spec, content

    def _close(self) -> None:
        if not self._parts:
            return
        contents = {name: content for name, (_, content) in self._parts.items()}
        arrays = {k: v for c in contents.values() if isinstance(c, dict) for k, v in c.items()}
        self._add_dumps({n: c for n, c in contents.items() if isinstance(c, Path)}, arrays)
        self.sets.append((", ".join(spec for spec, _ in self._parts.values()), arrays))
        self._parts.clear()

    def _add_dumps(self, dumps: Mapping[str, Path], arrays: Arrays) -> None:
        """Read those with the fewest unknown sizes first, since they tell the others theirs."""
        inputs = self.model.inputs
        asked = parse_shapes(self.shapes, inputs) if dumps else {}
        while left := [w for w in inputs if w.name in dumps and w.name not in arrays]:
            sizes = {**self.fixed, **free_sizes(self.model, arrays), **sizes_in(asked, inputs)}
            dims = [raw.dims_of(wanted, asked, sizes) or () for wanted in left]
            unknown = [sum(isinstance(dim, str) for dim in each) for each in dims]
            wanted = left[unknown.index(min(unknown))]
            array = arrays[wanted.name] = raw.read_raw(dumps[wanted.name], wanted, asked, sizes)
            read_as = f"{type_name(array)}{list(array.shape)}"
            self.raw_notes.append(f"The raw dump for {wanted.name!r} was read as {read_as}.")


def _split(spec: str, names: Sequence[str]) -> tuple[str | None, Path]:
    """Split NAME=FILE into a name and a path, either of which may contain an equals sign."""
    cuts = [(spec[: m.start()], spec[m.end() :]) for m in re.finditer("=", spec)]
    ways = [(None, spec), *sorted(cuts, key=lambda cut: cut[0] not in names)]
    for name, text in ways:
        if text and os.path.exists(path := usable(Path(text), room=40)):
            return name, path
    missing = next((text for name, text in cuts if name in names), spec)
    raise InputError(f"There is no inputs file at {missing}.\nSave one with {HOW_TO_SAVE}.")


def _likely_names(own: str, path: Path, model: Model) -> list[str]:
    """List the inputs that an array may be for: by its name, its file, or as the only input."""
    names = [wanted.name for wanted in model.inputs]
    required = [wanted.name for wanted in model.inputs if not wanted.optional]
    numbered = re.fullmatch(r"input_(\d{1,6})\.(pb|bin|raw)", path.name)
    placed = required[int(numbered[1]) :][:1] if numbered else []
    only = required if len(required) == 1 else []
    return [name for name in (own, path.stem, *placed, *only) if name in names]


def _likely_name(own: str, path: Path, model: Model) -> str:
    if found := _likely_names(own, path, model):
        return found[0]
    required = ", ".join(wanted.name for wanted in model.inputs if not wanted.optional)
    raise InputError(
        f"It is not known which input {path} is for. The model takes {required}.\n"
        f"Name it, as in: --inputs NAME={path}"
    )


def _file(path: Path, budget: ByteBudget, model: Model) -> Iterator[Given]:
    sets = read_file(path, budget, partial(extra_names, model))
    for number, arrays in enumerate(sets, 1):
        yield f"{path}, set {number}," if len(sets) > 1 else str(path), arrays


def _tensors(files: Sequence[Path], budget: ByteBudget) -> Arrays:
    tensors = [pair for file in files for pair in read_file(file, budget)[0].items()]
    named = len({name for name, _ in tensors} - {UNNAMED}) == len(tensors)
    places = (file.stem.replace("input", "arr") for file in files)
    return dict(tensors if named else zip(places, (array for _, array in tensors), strict=False))


def _numbered(folder: Path, start: str, end: str) -> list[Path]:
    found = {
        int(match[1]): path
        for path in folder.iterdir()
        if (match := re.fullmatch(rf"{start}(\d+){re.escape(end)}", path.name))
    }
    return [found[number] for number in sorted(found)]
