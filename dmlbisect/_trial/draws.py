"""Plans the CPU runs that give a reference and its noise, and reads their results."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from onnx import ModelProto

from .._judge.bounds import OutputReference
from .._judge.compare import Tolerance, Zone, compare
from .._judge.noise import measure_noise
from .._judge.tensor import Tensor, open_tensor
from .._model.convert import NotConvertible
from .._model.inputs.arrays import Arrays
from .._model.perturb import nudged, perturbed_model
from .._model.randomness import with_fixed_randomness
from .._model.unsigned import with_exact_products
from .._model.variants import able_to_draw
from .feeds import Feed, Tasks, repeated

Runs = Sequence[Mapping[str, str]]  # for each run: output names, and their files
_NUDGE = 0.03
DRAWS, FEW_DRAWS = 12, 4


def for_reference(model: ModelProto) -> ModelProto:
    return with_exact_products(with_fixed_randomness(model))


def reference_tasks(
    model: ModelProto,
    file_of: Callable[[ModelProto, str], Path],
    sets: Sequence[Arrays],
    plain: Sequence[Feed],
    scratch: Path,
    seed: int = 0,
    draws: int = DRAWS,
) -> Tasks:
    """Return the tasks whose outputs `references_of` takes. `plain` names the files of the `sets`.

    They are the model twice on each set, the perturbed model, and the model on changed inputs.
    """
    exact = for_reference(model)
    tasks = [(path := file_of(exact, "reference"), repeated(plain, 2))]
    with suppress(NotConvertible):
        noisy = file_of(perturbed_model(able_to_draw(exact), sets), "perturbed")
        tasks.append((noisy, repeated(plain, draws)))
        if any(array.dtype.kind in "fu" for array in sets[0].values()):
            changed = ({n: nudged(a, _NUDGE, seed) for n, a in each.items()} for each in sets)
            tasks.append(
                (path, [save_feed(each, scratch, f"nudged{n}") for n, each in enumerate(changed)])
            )
    return tasks


def references_of(
    done: Sequence[Runs], at: Path, number: int, epsilon: float, caches: Collection[str] = ()
) -> Iterator[tuple[str, OutputReference | None, Path]]:
    """Yield the name, the reference and the file of noise of each output, for one set of inputs.

    An output that differs from run to run has no reference.
    """

    def load(run: Mapping[str, str], name: str) -> Tensor | None:
        return open_tensor(at / run[name]) if name in run else None

    plain, draws, changed = (*done, [], [])[:3]
    first, again = plain[2 * number : 2 * number + 2]
    count = 2 * len(draws) // len(plain)
    draws = draws[number * count : (number + 1) * count]
    for name, file in first.items():
        array, noise_file = open_tensor(at / file), at / f"noise-{file}"
        response = load(changed[number], name) if changed else None
        noise = measure_noise(
            array, (load(run, name) for run in draws), epsilon, response, noise_file
        )
        expected = OutputReference(array, noise, name in caches)
        # Threads may add in another order, which changes far less than the noise does.
        rtol = expected.relative / 2 if expected.is_float else 0
        steady = compare(load(again, name), expected, Tolerance(rtol, rtol * expected.rms_size))
        yield name, expected if steady.zone is Zone.WITHIN else None, noise_file


def save_feed(arrays: Mapping[str, np.ndarray], folder: Path, stem: str) -> Feed:
    feed = {name: folder / f"{stem}-{number}.npy" for number, name in enumerate(arrays)}
    for name, file in feed.items():
        np.save(file, arrays[name])
    return feed
