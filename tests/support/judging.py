"""Judges a device that is this system's own onnxruntime on a changed model, with no worker."""

import tempfile
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from onnx import helper, numpy_helper

from dmlbisect._judge.cpu import Cpu
from dmlbisect._judge.expectation import Expectation, values_of
from dmlbisect._judge.outputs import judge_outputs
from dmlbisect._model.edit import with_outputs
from dmlbisect._model.model import read_model
from dmlbisect._trial.feeds import save_feed
from dmlbisect._util.progress import Progress

from . import models
from .cpu import session_of


class LocalCpu(Cpu):
    """Counts its runs in `runs`."""

    def __init__(self, arithmetic, folder):
        space = SimpleNamespace(progress=Progress(), scratch=folder)
        runner = SimpleNamespace(space=space, evaluator=SimpleNamespace(run=lambda *_: []))
        super().__init__(runner, None, arithmetic, None, folder)
        self.runs = 0

    def for_a_while(self):
        return self

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def run(self, model, feeds, *, optimised=True):
        self.runs += len(feeds)
        return files_of(model, feeds, self.new_folder(), optimised=optimised)


def files_of(model, feeds, folder, *, optimised=True):
    session, runs = session_of(model, optimised=optimised), []
    names = [value.name for value in model.graph.output]
    for number, feed in enumerate(feeds):
        values = session.run(None, {name: np.load(file) for name, file in feed.items()})
        runs.append(save_feed(dict(zip(names, values, strict=True)), folder, str(number)))
    return runs


def judged(folder, model, feed, device):
    """Returns each output's difference, and the runs of the CPU. `device` changes a model."""
    cpu = LocalCpu(read_model(models.save(folder, "m", model, feed).model).arithmetic, folder)
    feeds = {0: save_feed(feed, folder, "feed")}

    def on_device(changed):
        """Its floats have the type of the input, though it may compute halves in fp32."""
        runs = files_of(device(changed), feeds.values(), cpu.new_folder())
        for file in runs[0].values():
            if (array := np.load(file)).dtype.kind == "f":
                np.save(file, array.astype(next(iter(feed.values())).dtype))
        return runs

    def expose(names, _):
        return nullcontext(on_device(with_outputs(model, names)))

    given = values_of(feeds, on_device(model))
    found = judge_outputs(Expectation.computed(cpu, model, feeds), given, expose)
    return {value.name: each for value, each in found.items()}, cpu.runs


def scaling(name, factor):
    """Returns a device that multiplies one value by `factor`, which is a number or an array."""

    def device(model):
        changed = type(model).FromString(model.SerializeToString())
        nodes = [*changed.graph.node]
        at = next(n for n, node in enumerate(nodes) if name in node.output)
        nodes[at].output[:] = [f"{n}/right" if n == name else n for n in nodes[at].output]
        nodes[at + 1 : at + 1] = [
            helper.make_node("CastLike", [f"{name}/by", f"{name}/right"], [f"{name}/factor"]),
            helper.make_node("Mul", [f"{name}/right", f"{name}/factor"], [name]),
        ]
        changed.graph.initializer.append(
            numpy_helper.from_array(np.asarray(factor, "f"), f"{name}/by")
        )
        changed.graph.ClearField("node")
        changed.graph.node.extend(nodes)
        return changed

    return device
