"""Shows that the user's program loads a pinned DLL, and gets the CPU's results with it."""

from dataclasses import replace

from ..._application.capture.capture import UserProgram
from ..._env.cache.dlls import Dll
from ..._env.workspace import Workspace
from ..._formats.pinfile import Proof
from ..._formats.verdict import Verdict
from ..._search.options import RunOptions
from ..program.check import judged
from ..program.observed import for_models_of_a_program, observed


def prove_in(program: UserProgram, space: Workspace, dll: Dll) -> Proof | str:
    """Return the proof, or else what went wrong. The recording is not kept."""
    space.progress.say("Running the program with the pinned DLL.")
    run = observed(program, space.scratch / "program", {}, space.progress)
    recorded = [about.recorded for about in run.models.values() if about.recorded]
    if other := next((each for each in recorded if each.dll_sha256 != dll.sha256), None):
        return f"the program loads {other.dll or 'no DirectML.dll'}, and not the pinned one"
    options = RunOptions.parse(None, (), replace(program.places, dlls=()))
    checked, verdict, sentence = judged(run, for_models_of_a_program(options), space.progress)
    if verdict is not Verdict.GOOD:
        return sentence[0].lower() + sentence[1:].removesuffix(".")
    trial = next(each.trial for _, each in checked if each)
    first, *others = (each.model_sha256 for each in recorded)
    setup = str(trial.onnxruntime), str(trial.adapter), str(trial.driver), space.host_facts.name
    return Proof(*setup, first, (*others,))
