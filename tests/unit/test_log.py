"""The run log gives back what was written, whatever happened to its end."""

from hypothesis import given
from hypothesis import strategies as st

from dmlbisect._formats.difference import Tolerance
from dmlbisect._trial.evidence import Ending
from dmlbisect._trial.log import keys
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.records import TrialRecord
from dmlbisect._trial.setup import Setup
from dmlbisect._trial.timing import Timing
from dmlbisect._util.progress import Progress
from dmlbisect._worker.protocol import Adapter, Report

TIMES = st.lists(st.floats(0, 1e9), max_size=2).map(tuple)
REPORTS = st.builds(Report, error=st.text(), cpu_ops=st.lists(st.text(), max_size=2))
ENDINGS = st.builds(Ending, REPORTS, st.none() | st.integers(-64, 2**32), st.floats(0, 1e6))
TRIALS = st.builds(
    TrialRecord,
    setup=st.builds(Setup, adapter=st.builds(Adapter)),
    ending=st.none() | ENDINGS,
    timing=st.none() | st.builds(Timing, TIMES, TIMES),
)


@given(st.lists(TRIALS, min_size=1, max_size=3), TRIALS, st.data())
def test_a_log_cut_anywhere_keeps_its_whole_lines_and_goes_on(tmp_path_factory, first, more, data):
    path = tmp_path_factory.mktemp("run")
    with RunFolder.open(path, Progress()) as folder:
        for record in first:
            folder.append(record)
    assert RunFolder.read(path).records == first
    content = (path / "log.jsonl").read_bytes()
    cut = data.draw(st.integers(0, len(content)))
    (path / "log.jsonl").write_bytes(content[:cut])
    with RunFolder.open(path, Progress()) as folder:
        folder.append(more)
    assert RunFolder.read(path).records == [*first[: content[: cut + 1].count(b"\n")], more]


def test_the_text_of_stored_keys_is_that_of_format_1():
    gpu = Adapter(0, "GPU", 4318, 1, "31.0", software=False, fastest=True)
    setup = Setup("1.24.4", "1.15.4", gpu, "graph fusion off")
    assert keys.conditions_text(setup, "ab") == (
        "('1.24.4', 'ab', 0, 'GPU', 4318, 1, '31.0', "
        "Settings(config={'ep.dml.disable_graph_fusion': '1'}, provider={}, optimisation=None, "
        "timed=False, backend='DmlExecutionProvider'))"
    )
    assert keys.setup_text(setup) == (
        "Setup(onnxruntime='1.24.4', directml='1.15.4', adapter=Adapter(index=0, name='GPU', "
        "vendor_id=4318, device_id=1, driver='31.0', software=False, fastest=True), "
        "settings='graph fusion off', size=None, provider='directml')"
    )
    assert keys.tolerance_text(Tolerance(0.5, 0.25)) == "Tolerance(rtol=0.5, atol=0.25)"
