"""`fix` on the kinds of models that applications ship: ./launch bench shipped [NAME]...

Each model goes to today's `fix`, and to that of an earlier commit. The exports and the results are
kept in cache/shipped/, so the benchmark goes on where it stopped.
"""

import json
import shutil
import subprocess
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx

from dmlbisect._faults.left_on_cpu import left_on_cpu
from dmlbisect._model.graph import opset_of

from .. import CACHE
from ..checker import RUNTIME
from ..measured import measured
from .export import export
from .networks import NETWORKS

HOME = CACHE / "shipped"
# The last commit that had no cure for fp16's range, for large tensors, or for nodes on the CPU.
EARLIER = "f394bce"
_MOST_SECONDS, _AT_ONCE = 600, 2


@dataclass(frozen=True)
class Fixed:
    verdict_before: str = ""
    verdict: str = "**unfinished**"
    cpu_nodes_before: int | None = None
    cpu_nodes: int | None = None
    work_on_cpu: str = ""  # the operators there that do real work
    changes: str = ""
    seconds: float = _MOST_SECONDS


def fixed(model: Path, commit: str = "") -> Fixed:
    if not (kept := model.with_suffix(f".{commit or 'today'}.json")).exists():
        with tempfile.TemporaryDirectory() as folder:
            found = _fix(model, Path(folder), _source_at(commit) if commit else None)
        kept.write_text(json.dumps(asdict(found)))
    return Fixed(**json.loads(kept.read_text()))


def _fix(model: Path, folder: Path, source: Path | None) -> Fixed:
    words = "fix", model, "--output", folder / "cured.onnx", "--out", folder / "run"
    try:
        found = measured(folder, CACHE, *words, limit=_MOST_SECONDS, source=source)
    except subprocess.TimeoutExpired:
        return Fixed()
    except AssertionError:  # It ended with an error message.
        return Fixed(verdict="**no answer**")
    result, work = found.result, Counter[str]()
    for gap, nodes in left_on_cpu(onnx.load(folder / (result["model"] or model)), RUNTIME).items():
        work[gap.operator] += len(nodes)
    faults = dict.fromkeys(change["fault"] for change in result["changes"])
    return Fixed(
        verdict_before=result["verdict_before"],
        verdict=result["verdict"],
        cpu_nodes_before=result["cpu_nodes_before"],
        cpu_nodes=result["cpu_nodes_after"],
        work_on_cpu=", ".join(f"{count} {op}" for op, count in work.most_common()),
        changes=", ".join([*(f"`{fault}`" for fault in faults), *result["session"]]),
        seconds=found.seconds,
    )


def _source_at(commit: str) -> Path:
    if not (source := HOME / commit).is_dir():
        archive = HOME / f"{commit}.tar"
        words = "git", "archive", "--output", archive, commit, "dmlbisect"
        subprocess.run(words, cwd=Path(__file__).parents[2], check=True)
        shutil.unpack_archive(archive, source)
    return source


def _cell(verdict: str, cpu_nodes: int | None) -> str:
    return verdict if cpu_nodes is None else f"{verdict}, {cpu_nodes}"


def _row(model: Path) -> str:
    earlier, today = fixed(model, EARLIER), fixed(model)
    name, _, precision = model.stem.partition("-")
    cells = (
        f"{name}, {precision}",
        str(opset_of(onnx.load(model))),
        _cell(today.verdict_before, today.cpu_nodes_before),
        _cell(earlier.verdict, earlier.cpu_nodes),
        _cell(today.verdict, today.cpu_nodes),
        today.work_on_cpu,
        today.changes,
        f"{today.seconds:.0f} s",
    )
    return f"| {' | '.join(cells)} |"


def main(wanted: list[str]) -> None:
    HOME.mkdir(exist_ok=True)
    _source_at(EARLIER)
    models = []
    for network in NETWORKS:
        for precision in ("fp32", "fp16"):
            model = HOME / f"{network.name}-{precision}.onnx"
            if not wanted or any(part in model.stem for part in wanted):
                if not model.exists():
                    export(network, precision, model)
                models.append(model)
    print("| Model | Opset | As it is | Earlier `fix` | `fix` | Work on the CPU | Changes | Time |")
    print(f"|{' --- |' * 8}")
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for row in pool.map(_row, models):
            print(row, flush=True)
    good = sum(fixed(model).verdict == "good" for model in models)
    print(f"\n{good} of {len(models)} are good after fix.")
