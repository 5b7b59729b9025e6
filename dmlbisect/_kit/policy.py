"""Says for each GPU and driver that was tried how an application should run each model."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .._formats.kit import LOCK, GpuFinding, KitResult, ModelFinding
from .._formats.remedy import Remedy
from .._trial.remedies import options_of
from .._util import Version, files

FORMAT = 1
POLICY = "gpu-policy.json"
# From the least to the most that is asked of an application.
USES = ("directml", "setting", "other-dll", "cured-model", "unknown", "cpu")


@dataclass
class Merged:
    """All that the results say of one GPU with one driver."""

    gpu: GpuFinding  # as the first result has it
    results: int = 0
    models: dict[str, list[ModelFinding]] = field(default_factory=dict)

    @cached_property
    def use(self) -> str:
        uses = (_policy_for(each)["use"] for each in self.models.values())
        return str(max(uses, key=USES.index, default="unknown"))


def merged(results: Iterable[KitResult]) -> list[Merged]:
    """Group the findings by vendor, device and driver. A GPU with no verdict is left out."""
    gpus: dict[tuple[int, int, str], Merged] = {}
    digests: dict[str, str] = {}  # the first file that went by each name
    for result in results:
        for gpu in (gpu for gpu in result.gpus if gpu.models):
            own = gpus.setdefault((gpu.vendor_id, gpu.device_id, gpu.driver), Merged(gpu))
            own.results += 1
            for name in result.models:
                own.models.setdefault(name, [])
            for each in gpu.models:
                is_first = digests.setdefault(each.model, each.model_sha256) == each.model_sha256
                name = each.model if is_first else f"{each.model} {each.model_sha256[:8]}"
                own.models.setdefault(name, []).append(each)
    return [gpus[key] for key in sorted(gpus)]


def remedy_of(failures: Sequence[ModelFinding]) -> Remedy | None:
    """Return a setting of ours, or else a DLL, that was good here and nowhere bad."""
    tried = [each for finding in failures for each in finding.tried]
    bad = {each.remedy for each in tried if each.verdict != "good"}
    good = [each.remedy for each in tried if each.remedy not in bad and _is_ours(each.remedy)]
    return min(good, key=lambda remedy: bool(remedy.directml), default=None)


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


def write_policy(folder: Path, policy: dict[str, Any]) -> None:
    files.write(folder / POLICY, f"{json.dumps(policy, indent=1)}\n".encode())


def _entry(each: Merged) -> dict[str, Any]:
    gpu = each.gpu
    return {
        "vendor_id": gpu.vendor_id,
        "device_id": gpu.device_id,
        "driver": gpu.driver,
        "name": gpu.name,
        "results": each.results,
        "use": each.use,
        "models": {name: _policy_for(findings) for name, findings in each.models.items()},
    }


def _policy_for(findings: Sequence[ModelFinding]) -> dict[str, Any]:
    """Decide for one model. One failure outweighs any number of good results."""
    failures = [each for each in findings if each.fails]
    shown = failures or [each for each in findings if each.verdict == "good"]
    if not shown:
        return {"use": "unknown"}
    about = {
        "model_sha256": shown[0].model_sha256,
        "onnxruntime": sorted({each.onnxruntime for each in shown}),
        "directml": sorted({each.directml for each in shown}),
    }
    if not failures:
        return {"use": "directml", **about}
    if (remedy := remedy_of(failures)) and not remedy.directml:
        needs = options_of(remedy)
        how = {"session": dict(needs.config), "provider_options": dict(needs.provider)}
        more = {"optimisation": needs.optimisation, "lock": needs.lock}
        return {"use": "setting", "setting": remedy.setting or LOCK, **how, **more, **about}
    if cures := Counter(each.cure.graph_sha256 for each in failures if each.cure):
        return {"use": "cured-model", "graph_sha256": cures.most_common(1)[0][0], **about}
    if remedy:
        return {"use": "other-dll", "good_directml": remedy.directml, **about}
    return {"use": "cpu", **about}
