"""The parts of the worker that real runs under Wine don't reach: several GPUs, and DXCore."""

import ctypes
import struct

import pytest

from dmlbisect._worker import opening, sessions
from dmlbisect._worker.adapters import DESCRIPTION, Com, describe

KEPT = []  # what the fake objects point to
FAILED = -1


def com(methods):
    """A COM object with these methods, by slot. Each takes its arguments as integers."""
    table = (ctypes.c_void_p * 32)()
    for slot, method in methods.items():
        kind = ctypes.CFUNCTYPE(
            ctypes.c_int32, *[ctypes.c_size_t] * (method.__code__.co_argcount + 1)
        )
        KEPT.append(kind(lambda this, *arguments, method=method: method(*arguments)))
        table[slot] = ctypes.cast(KEPT[-1], ctypes.c_void_p)
    KEPT.extend([table, ctypes.c_void_p(ctypes.addressof(table))])
    return Com(ctypes.addressof(KEPT[-1]))


def put(address, data):
    data = struct.pack("Q", data.value) if isinstance(data, Com) else data
    ctypes.memmove(address, data, len(data))
    return 0


def adapter(name, vendor, luid, flags=0):
    description = DESCRIPTION.pack(name.encode("utf-16-le"), vendor, 7, luid, flags)
    driver = struct.pack("<4H", 4601, 15, 0, 31)
    return com({10: lambda out: put(out, description), 9: lambda iid, out: put(out, driver)})


def dxcore_preferring(luid):
    first = com({6: lambda name, size, out: put(out, luid)})
    listing = com({7: lambda n, how: 0, 4: lambda: 1, 3: lambda index, iid, out: put(out, first)})
    return com({3: lambda count, wanted, iid, out: put(out, listing)})


@pytest.mark.parametrize("with_dxcore", [True, False])
def test_the_fastest_gpu_is_not_index_0(with_dxcore):
    cards = [
        adapter("Intel® UHD", 0x8086, b"intel..."),
        adapter("GeForce", 0x10DE, b"nvidia.."),
        adapter("Basic Render Driver", 0x1414, b"warp....", flags=2),
    ]
    newer = com({29: lambda index, how, iid, out: put(out, cards[1])})
    dxgi = com(
        {
            12: lambda index, out: put(out, cards[index]) if index < len(cards) else FAILED,
            0: lambda iid, out: FAILED if with_dxcore else put(out, newer),
        }
    )
    found = describe(dxgi, dxcore_preferring(b"nvidia..") if with_dxcore else None)
    assert [(a.index, a.name, a.fastest, a.software) for a in found] == [
        (0, "Intel® UHD", False, False),
        (1, "GeForce", True, False),
        (2, "Basic Render Driver", False, True),
    ]
    assert (found[1].driver, DESCRIPTION.size) == ("31.0.15.4601", 312)


def test_copies_are_no_work_and_each_node_counts_once():
    def event(name, op, provider):
        arguments = f'"op_name" : "{op}","provider" : "{provider}ExecutionProvider"'
        return f'{{"cat" : "Node","name" :"{name}_kernel_time","args" : {{{arguments}}}}},\n'

    run = event("m", "MemcpyFromHost", "Dml") + event('say "hi"\\', "Det", "CPU")
    assert sessions.count_nodes(run * 2) == (0, [("Det", 'say "hi"\\')], 1)
    fused = event("f", "OpenVINO-EP-subgraph_1", "OpenVINO")
    assert sessions.count_nodes(fused, "OpenVINOExecutionProvider") == (1, [], 0)
    assert sessions.count_nodes((run + event("t", "Tanh", "Dml")) * 2) == (
        1,
        [("Det", 'say "hi"\\')],
        1,
    )


def test_an_error_in_another_code_page_keeps_its_hresult():
    raw = "887A0005 Périphérique".encode("cp1252")
    assert "887A0005" in opening.describe(UnicodeDecodeError("utf-8", raw, 10, 11, "invalid"))


def test_a_session_that_fell_back_is_not_counted():
    class OnCpu:
        def get_providers(self):
            return ["CPUExecutionProvider"]

    with pytest.raises(opening.FellBack):
        sessions.placement(OnCpu())
