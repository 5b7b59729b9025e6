"""Says for each GPU and driver that was tried how an application should run each model.

The rule: a way to run a model is advised for a GPU only if every result from that GPU shows it to
work. A result with no verdict on the model shows nothing, and so does a good one on another file.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from .._formats.kit import LOCK, GpuFinding, KitResult, ModelFinding
from .._formats.remedy import Remedy
from .._trial.remedies import options_of
from .._util import Version

FORMAT = 1
# From the least to the most that is asked of an application.
USES = ("directml", "setting", "other-dll", "cured-model", "unknown", "cpu")
T = TypeVar("T")


@dataclass
class Merged:
    """All that the results say of one GPU with one driver."""

    gpu: GpuFinding  # as the first result has it
    results: int = 0
    # For each model of any result: the findings, with None for a check that did not get that far.
    models: dict[str, list[ModelFinding | None]] = field(default_factory=dict)

    @cached_property
    def advice(self) -> dict[str, dict[str, Any]]:
        if self.gpu.is_warp:  # No application gets that device from onnxruntime.
            return {name: {"use": "cpu"} for name in self.models}
        return {name: _advice_for(findings) for name, findings in self.models.items()}

    @property
    def use(self) -> str:
        uses = (each["use"] for each in self.advice.values())
        return str(max(uses, key=USES.index, default="unknown"))


def merged(results: Iterable[KitResult]) -> list[Merged]:
    """Group the findings by vendor, device and driver. A GPU with no verdict is left out."""
    labels = _labels_in(results := [*results])
    gpus: dict[tuple[int, int, str], Merged] = {}
    for result, gpu in ((each, gpu) for each in results for gpu in each.gpus):
        if (key := (gpu.vendor_id, gpu.device_id, gpu.driver)) not in gpus:
            gpus[key] = Merged(
                gpu, 0, {label: [] for own in labels.values() for label in own.values()}
            )
        (own := gpus[key]).results += 1
        for finding in gpu.models:
            own.models[labels[finding.model][finding.model_sha256]].append(finding)
        for name in {*result.models} - {finding.model for finding in gpu.models}:
            for label in labels[name].values():
                own.models[label].append(None)
    return [gpus[key] for key in sorted(gpus) if any(map(any, gpus[key].models.values()))]


def _labels_in(results: Sequence[KitResult]) -> dict[str, dict[str, str]]:
    """Return the label of each file that went by each name. It is the name, if only one did."""
    digests = {name: dict[str, None]() for result in results for name in result.models}
    for finding in (each for result in results for gpu in result.gpus for each in gpu.models):
        digests.setdefault(finding.model, {})[finding.model_sha256] = None
    return {
        name: {each: f"{name} {each[:8]}" if len(own) > 1 else name for each in own or [""]}
        for name, own in digests.items()
    }


def remedy_of(failures: Sequence[ModelFinding]) -> Remedy | None:
    """Return a setting of ours, or else a DLL, that was good wherever the model failed."""

    def good_in(finding: ModelFinding) -> list[Remedy]:
        bad = {each.remedy for each in finding.tried if each.verdict != "good"}
        return [t.remedy for t in finding.tried if t.remedy not in bad and _is_ours(t.remedy)]

    return min(_in_all(failures, good_in), key=lambda each: bool(each.directml), default=None)


def _in_all(failures: Sequence[ModelFinding], of: Callable[[ModelFinding], list[T]]) -> list[T]:
    first, *others = map(of, failures)
    return [each for each in first if all(each in other for other in others)]


def _is_ours(remedy: Remedy) -> bool:
    """Tell whether a remedy from a stranger's result is one that a kit tries."""
    return bool(Version.find(remedy.directml) if remedy.directml else options_of(remedy))


def policy_of(gpus: Sequence[Merged]) -> dict[str, Any]:
    return {"format": FORMAT, "gpus": [*map(_entry, gpus)]}


def own_policy(result: KitResult) -> dict[str, Any]:
    """Return the policy of one machine, which also has the entry of the application's GPU."""
    gpus = merged([result])
    own = next((each for each in gpus if each.gpu.is_default), None)
    return policy_of(gpus) | {"default": own and _entry(own) | {"adapter": own.gpu.index}}


def policy_text(policy: dict[str, Any]) -> bytes:
    return f"{json.dumps(policy, indent=1)}\n".encode()


def _entry(each: Merged) -> dict[str, Any]:
    gpu = each.gpu
    return {
        "vendor_id": gpu.vendor_id,
        "device_id": gpu.device_id,
        "driver": gpu.driver,
        "name": gpu.name,
        "results": each.results,
        "use": each.use,
        "models": each.advice,
    }


def _advice_for(findings: Sequence[ModelFinding | None]) -> dict[str, Any]:
    good = [each for each in findings if each and each.verdict == "good"]
    failures = [each for each in findings if each and each.fails]
    way = _way_around(failures) if failures else {"use": "directml"}
    shown = failures or good
    if not shown or (len(good) + len(failures) < len(findings) and way["use"] != "cpu"):
        return {"use": "unknown"}
    return way | {
        "model_sha256": shown[0].model_sha256,
        "onnxruntime": sorted({each.onnxruntime for each in shown}),
        "directml": sorted({each.directml for each in shown}),
    }


def _way_around(failures: Sequence[ModelFinding]) -> dict[str, Any]:
    if (remedy := remedy_of(failures)) and not remedy.directml:
        needs = options_of(remedy)
        how = {"session": dict(needs.config), "provider_options": dict(needs.provider)}
        more = {"optimisation": needs.optimisation, "lock": needs.lock}
        return {"use": "setting", "setting": remedy.setting or LOCK, **how, **more}
    carried = _in_all(failures, lambda each: [each.carried] if each.carried else [])
    if carried and carried[0].verdict == "good":
        return {"use": "cured-model", "file": carried[0].file, "cured_sha256": carried[0].sha256}
    if cures := _in_all(failures, lambda each: [each.cure.graph_sha256] if each.cure else []):
        return {"use": "cured-model", "graph_sha256": cures[0]}
    return {"use": "other-dll", "good_directml": remedy.directml} if remedy else {"use": "cpu"}
