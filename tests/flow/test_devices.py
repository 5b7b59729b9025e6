"""A machine with no GPU, a second opinion from WARP, and a worker that does not end."""

import json
import sys
from dataclasses import replace

import pytest

from dmlbisect._util import MachineError, process

from ..support.machine import GPU


def test_the_wait_for_a_killed_process_has_a_limit(monkeypatch):
    tree = process.ProcessTree([sys.executable, "-c", ""])
    tree.wait(60)
    monkeypatch.setattr(tree, "wait", lambda timeout: None)  # as one that is stuck in a driver
    with pytest.raises(MachineError, match="stuck in the GPU's driver"):
        tree.end()


def test_a_machine_with_no_gpu_takes_warp(machine, call, case):
    machine.adapters = [replace(GPU, software=True)]
    done = call("check", *case.words)
    assert (done.exit_code, "WARP, since Windows lists no GPU" in done.stderr) == (0, True)


@pytest.mark.parametrize(("letter", "words"), [("G", "driver may be"), ("W", "no driver will")])
def test_warp_tells_a_drivers_fault_from_directmls(machine, call, case, letter, words):
    machine.adapters = [GPU, replace(GPU, index=1, software=True, fastest=False)]
    machine.rule = lambda job: letter if job["adapter"] else "W"
    assert words in " ".join(json.loads(call("check", *case.words, "--json").stdout)["notes"])
