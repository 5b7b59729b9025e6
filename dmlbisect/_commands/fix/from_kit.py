"""Applies the cure that a kit found on somebody else's GPU."""

from dataclasses import replace
from pathlib import Path

from ..._cure.replay import replayed
from ..._cure.start import model_to_cure
from ..._env import history
from ..._env.providers import DIRECTML
from ..._faults.general import UNCATALOGUED
from ..._formats.cure import FixResult, Remaining
from ..._formats.kit import GpuFinding, KitResult, ModelFinding
from ..._kit.policy import remedy_of
from ..._report import cured
from ..._report.lines import lines_for
from ..._search.members import Member
from ..._search.start import on_the_cpu, open_testbeds
from ..._trial.remedies import options_of
from ..._util import InputError, Progress, Version, listed
from ..._util.text import command_line
from .target import publish

_ELSEWHERE = "Here it ran on the CPU alone. The verdicts on DirectML are the kit's."


def cure_from(result: KitResult, member: Member, target: Path, progress: Progress) -> FixResult:
    assert member.model
    sha256 = member.model.sha256
    found = [(g, m) for g in result.gpus for m in g.models if m.model_sha256 == sha256]
    if not found:
        raise InputError(
            f"The result has no verdict on {member.model.path}, or is about another file of that "
            "name.\nGive the model, or the folder, that the kit was made from."
        )
    # A failure goes first, and of those one that has a cure, and then that of the default GPU.
    gpu, own = min(found, key=lambda p: (not p[1].fails, not p[1].cure, not p[0].is_default))
    known = FixResult(
        cured=own.verdict == "good",
        verdict=own.verdict,
        verdict_before=own.verdict,
        onnxruntime=own.onnxruntime,
        directml=own.directml or None,
        dll_sha256=own.dll_sha256,
        gpu=gpu.label,
        headline=f"The model is good on {listed(g.label for g, m in found if m.verdict == 'good')} "
        "as it is, so nothing was written.",
    )
    if own.carried and own.carried.verdict == "good" and not (own.cure or remedy_of([own])):
        words = (
            f"The cured model that the kit carried was good on {gpu.label}. Nothing was written."
        )
        return replace(known, cured=True, verdict="good", headline=words)
    if own.cure:
        same = [g.label for g, m in found if m.cure == own.cure]
        others = [g.label for g, m in found if m.cure != own.cure]
        return _with_changes(known, own, (same, others), member, target, progress)
    return known if known.cured else _without_changes(known, gpu, own, member)


def _with_changes(
    known: FixResult,
    own: ModelFinding,
    gpus: tuple[list[str], list[str]],
    member: Member,
    target: Path,
    progress: Progress,
) -> FixResult:
    """`gpus` are those on which the cure was good, and those on which it was not tried."""
    assert own.cure
    with open_testbeds([on_the_cpu(member)], progress) as ((_, bed),):
        draft = replayed(to_cure := model_to_cure(bed), own.cure.remedy)
        notes = [*publish(to_cure, draft, target), _ELSEWHERE]
    notes += [f"The cured model was not tried on {listed(gpus[1])}."] if gpus[1] else []
    where = f"{listed(gpus[0])}, with DirectML {own.directml} and onnxruntime {own.onnxruntime}"
    headline = f"Cured: {target} is the model that was good on {where}."
    if not (is_same := own.cure.graph_sha256 in (draft.bare_digest, draft.digest)):
        headline = (
            f"{target} has the changes that were good on {where}, but is not the very model that "
            "was tried there. Send a kit of it to be sure."
        )
    again = command_line(["dmlbisect", "kit", str(target), "--out", "kit.zip"])
    return replace(
        known,
        cured=is_same,
        model=str(target),
        verdict="good" if is_same else None,
        headline=headline,
        notes=(*notes,),
        next_command=None if is_same else again,
        **cured.of_draft(draft),
    )


def _without_changes(
    known: FixResult, gpu: GpuFinding, own: ModelFinding, member: Member
) -> FixResult:
    if not (remedy := remedy_of([own])):
        nodes = tuple(node.name for node in own.guilty)
        return replace(
            known,
            headline=f"The result holds no cure: on {gpu.label} the verdict is {own.verdict}.",
            remaining=(Remaining(fault=UNCATALOGUED, nodes=nodes, why=own.reason),),
            notes=own.notes,
        )
    known = replace(known, cured=True, verdict="good", notes=("Nothing was run here.",))
    if remedy.directml:
        return replace(
            known,
            headline=f"The model as it is was good on {gpu.label} with DirectML {remedy.directml}.",
            session=cured.needs_of(remedy),
            install=(command_line(["dmlbisect", "pin", remedy.directml]),),
            directml=remedy.directml,
            dll_sha256=None,
        )
    needs = options_of(remedy)
    settings = needs.over(member.options.session).as_settings() | {"backend": DIRECTML.backend}
    runtime = Version.find(own.onnxruntime) or history.LAST_DIRECTML_WHEEL
    return replace(
        known,
        headline=f"The model as it is was good on {gpu.label} with {remedy.setting or remedy}.",
        session=cured.needs_of(remedy),
        lines=lines_for(settings, gpu.index, str(member.options.model), str(runtime)),
    )
