"""What report.md and report.zip say, and what they keep to themselves."""

import getpass
import io
import json
import platform
import shlex
import shutil
import wave
import zipfile
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
import onnx
import pytest
from markdown_it import MarkdownIt

from dmlbisect._report import write

from ..support import models
from ..support.dlls import package, stand_in
from ..support.feed import serve
from ..support.machine import GPU, RELEASES


@pytest.fixture(autouse=True)
def regression(machine):
    machine.picture("G G G G W W")


@pytest.fixture
def report(call):
    def report(*words):
        done = call("report", *words, "--json")
        assert done.exit_code == 0, done.output
        return json.loads(done.stdout)

    return report


def zipped(folder):
    with zipfile.ZipFile(Path(folder, "report.zip")) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def markdown(folder):
    return Path(folder, "report.md").read_text("utf-8")


class Rendered(HTMLParser):
    """Markdown as a reader gets it: its tags, its text, its prose outside code, its table rows."""

    def __init__(self, text):
        super().__init__()
        self.tags, self.text, self.prose, self.rows, self._open = set(), "", "", [], []
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._open.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        self._open.pop()

    def handle_data(self, data):
        self.text += data
        self.prose += "" if "code" in self._open else data
        if {"td", "th"} & {*self._open}:
            self.rows[-1][-1] += data


def test_every_run_leaves_a_report_with_all_that_upstream_needs(run):
    result = run()
    page = Rendered(markdown(result["run_dir"]))
    for words in (
        "[DirectML] Wrong outputs since one of 1.13.0 and 1.13.1 (1.12.1 is good)",
        result["headline"],
        "opset ai.onnx 13",
        "Operators: Tanh 1",
        "constant nodes in graphs",
        "can't be reproduced as it is",
        "dmlbisect explain",
    ):
        assert words in page.text
    bad = next(trial for trial in result["trials"] if trial["value"] == "1.13.1")
    assert ["1.13.1", f"wrong x2, max error {bad['max_abs_error']:.2g}"] in page.rows
    assert ["1.13.1", "1.13.1", bad["dll_sha256"], "1 / 0"] in page.rows
    assert ["Driver", GPU.driver] in page.rows
    (place,) = (row for row in page.rows if row[0] == "y")
    assert place[3] == "32 of 32"
    assert place[4].split("]")[0] in bad["reason"]


def test_the_command_in_the_report_repeats_the_finding(machine, call, run, report):
    folder = run()["run_dir"]
    report(folder, "--include-model")
    zipfile.ZipFile(Path(folder, "report.zip")).extractall()
    (line,) = (line for line in markdown(folder).splitlines() if line.startswith("dmlbisect run"))
    again = json.loads(call(*shlex.split(line)[1:], "--source", machine.feed, "--json").stdout)
    assert (again["last_good"], again["first_bad"]) == ("1.12.1", "1.13.1")


def test_a_report_is_made_again_from_the_log_alone(run, report, case, tmp_path):
    folder = Path(run()["run_dir"])
    first = markdown(folder), zipped(folder)
    Path("moved").mkdir()
    for name in ("dmlbisect.json", "log.jsonl"):
        shutil.copy(folder / name, "moved")
    for gone in (folder, tmp_path / "cache"):
        shutil.rmtree(gone)
    case.model.unlink()
    report("moved")
    assert (markdown("moved"), zipped("moved")) == first


@pytest.mark.parametrize(
    ("picture", "title"),
    [
        ("G G G G G G", "No difference"),
        ("W W G G G G", "Wrong outputs in 1.9.0, good again in 1.12.0"),
        ("W W W W W W", "Wrong outputs in every release"),
        ("G G G G WG W", "Wrong outputs in some runs of 1.13.1"),
        ("G G G G G C", "A crash since one of 1.14.1 to 1.15.4"),
        ("F O Z L F O", "An inconclusive search"),
    ],
)
def test_each_conclusion_has_a_title(machine, run, picture, title):
    machine.picture(picture)
    assert markdown(run()["run_dir"]).startswith(f"# [DirectML] {title}")


def test_the_link_fills_the_general_form(run, report):
    result = run()
    link = urlsplit(report(result["run_dir"])["link"])
    fields = {name: value for name, (value,) in parse_qs(link.query).items()}
    assert (link.netloc, link.path) == ("github.com", "/microsoft/onnxruntime/issues/new")
    assert (fields["template"], fields["issue-descript"]) == ("08-general.yml", result["headline"])
    assert (fields["ort-version"], fields["ep-version"]) == ("1.24.4", "DirectML 1.13.1")


def test_values_and_the_model_are_shared_only_when_asked(call, run, report, case):
    folder = run()["run_dir"]
    output = np.tanh(np.load(case.inputs)["x"])
    worst = str(output.flat[np.abs(output - np.flip(output)).argmax()])
    private = zipped(folder)
    assert list(private) == ["report.md", "report.html", "result.json", "repro.py"]
    assert not any(sign in b"".join(private.values()) for sign in (worst.encode(), b"<img"))
    assert "<img" in Path(folder, "report.html").read_text("utf-8")

    assert "model.onnx, inputs.npz" in call("report", folder, "--include-model").stdout
    shared = zipped(folder)
    assert shared["model.onnx"] == case.model.read_bytes()
    assert np.array_equal(np.load(io.BytesIO(shared["inputs.npz"]))["x"], np.load(case.inputs)["x"])
    assert worst in markdown(folder)
    assert b"<img" in shared["report.html"]
    assert "can't be reproduced" not in markdown(folder)


def test_external_weights_go_with_the_model(run, report, tmp_path):
    model, feed = models.build(models.TEXTS["long_sum"])
    case = models.save(tmp_path, "big", model, feed)
    onnx.save(model, case.model, save_as_external_data=True, location="weights.bin")
    folder = run(case=case)["run_dir"]
    report(folder, "--include-model")
    assert zipped(folder)["weights.bin"] == Path("weights.bin").read_bytes()


def test_a_model_that_does_not_fit_is_left_out(run, report, tmp_path, monkeypatch):
    monkeypatch.setattr(write, "LARGEST_ZIP", 200_000)
    folder = run(case=models.write(tmp_path, "long_sum"))["run_dir"]
    written = report(folder, "--include-model")
    assert (written["includes_model"], "model.onnx" in written["contents"]) == (False, False)
    assert Path(written["zip"]).stat().st_size < 200_000
    assert "too large to attach" in markdown(folder)


def test_no_report_names_a_user_a_home_a_machine_or_a_feed(call, report, tmp_path, monkeypatch):
    home = tmp_path / "people" / "quill marsh"
    home.mkdir(parents=True)
    model, feed = models.renamed(*models.build(models.TEXTS["tanh"]), "qmarsh_out")
    model.graph.node[0].doc_string = r'File "C:\Users\Quill Marsh\train.py", line 3'
    case = models.save(home, "qmarsh-model", model, feed)
    (home / "cut.dll").write_bytes(b"MZ")
    packages = {version: package(stand_in(version)) for version in RELEASES}
    with serve(packages) as server, monkeypatch.context() as patch:
        patch.setattr(Path, "home", lambda: home)
        patch.setattr(getpass, "getuser", lambda: "qmarsh")
        patch.setattr(platform, "node", lambda: "LAB-PC7.corp.test")
        server.troubles["1.12.1.nupkg"] = [(404, {})]
        words = ["--source", server.url.replace("//", "//me:s3cret@"), "--dll", home / "cut.dll"]
        call("run", *case.words, *words, "--cache", home / "c", "--out", "lab-pc7/run")
    link = report("lab-pc7/run", "--include-model")["link"]  # as on another machine
    shared = zipped("lab-pc7/run")
    assert onnx.load_from_string(shared.pop("model.onnx")).graph.node[0].doc_string == (
        r'File "<home>\train.py", line 3'
    )
    del shared["inputs.npz"]
    texts = [*shared.values(), link.encode(), Path("lab-pc7/run/report.html").read_bytes()]
    for secret in ("marsh", "lab-pc7", "s3cret", "127.0.0.1", tmp_path.name):
        assert secret.encode() not in b"".join(texts).lower()
    assert b"s3cret" not in Path("lab-pc7/run/log.jsonl").read_bytes()


def test_names_stay_text(run, tmp_path):
    named = models.renamed(*models.build(models.TEXTS["tanh"]), models.HOSTILE)
    folder = run(case=models.save(tmp_path, "hostile", *named))["run_dir"]
    page = Rendered(markdown(folder))
    assert [len(row) for row in page.rows if row[0] == models.HOSTILE] == [5]
    assert not page.tags & {"script", "img", "a"}
    assert not any(sign in page.prose for sign in ("@name", "#12"))
    script = {"__name__": "repro"}
    exec(zipped(folder)["repro.py"], script)
    assert script["RUN"]["cases"][0]["limits"][0]["output"] == models.HOSTILE


def test_any_model_fits_in_an_issue(run, report, tmp_path):
    names = [f"o{n}" + "_`|" * 100 for n in range(150)]
    nodes = [onnx.helper.make_node("Tanh", ["x"], [name]) for name in names]
    model, feed = models.build(models.TEXTS["tanh"])
    del model.graph.node[:], model.graph.output[:]
    model.graph.node.extend(nodes)
    model.graph.output.extend(onnx.helper.make_tensor_value_info(n, 1, [4, 8]) for n in names)
    model.graph.name = "`g " * 50_000
    case = models.save(tmp_path, "wide", model, feed)
    folder = run("--good", "1.12.1", "--bad", "1.13.1", case=case)["run_dir"]
    assert len(report(folder, "--include-model")["link"]) <= 6000
    assert len(markdown(folder)) < 65_536
    assert "more rows are left out" in markdown(folder)
    assert markdown(folder).endswith("DirectML 1.13.1\n")


def test_runs_on_other_gpus_merge_into_one_matrix(machine, run, report):
    run("--out", "nvidia")
    machine.adapters = [replace(GPU, name="Other GPU", driver="9.9")]
    machine.picture("G G G G G G")
    run("--out", "other")
    report("other", "nvidia", "--out", "both")
    page = Rendered(markdown("both"))
    assert "Wrong outputs since" in page.text
    assert [cell.split(",")[0] for cell in page.rows[0]] == [
        "DirectML",
        "Run 1: Other GPU",
        "Run 2: Fake GPU",
    ]
    cells = {row[0]: [cell.split(",")[0] for cell in row[1:]] for row in page.rows[1:7]}
    assert (cells["1.9.0"], cells["1.13.1"]) == (["good", "not tried"], ["good", "wrong x2"])


def test_what_cannot_be_reported_is_refused(machine, call, run, case, tmp_path):
    run("--out", "one")
    run("--out", "two", case=models.write(tmp_path, "healthy"))
    machine.behave["1.15.4"] = "K"
    call("run", *case.words, "--source", machine.feed, "--out", "cut")
    models.save(tmp_path, "tanh", *models.build(models.TEXTS["glu"]))
    for words, said in (
        (["."], "no run folder"),
        (["cut"], "No run has finished"),
        (["one", "two"], "different models"),
        (["one", "--include-model"], "model is changed"),
    ):
        done = call("report", *words)
        assert (done.exit_code, said in done.stderr) == (2, True)


def test_both_sides_of_a_sound_are_wav_files_and_stay_private(machine, call, run, tmp_path):
    machine.picture("G G G G W W")
    model, _ = models.build("(float[1, 2, 4000] x) => (float[1, 2, 4000] y) { y = Tanh(x) }")
    tone = 0.5 * np.sin(np.arange(8000, dtype="f") / 9).reshape(1, 2, -1)
    run("--out", "run", case=models.save(tmp_path, "voice", model, {"x": tone}))
    for side, expected in (("cpu", np.tanh(tone)), ("directml", np.flip(np.tanh(tone)))):
        with wave.open(f"run/sound-{side}.wav") as file:
            samples = np.frombuffer(file.readframes(9999), "<i2").reshape(-1, file.getnchannels())
        np.testing.assert_allclose(samples.T / 2**15, expected[0], atol=1e-4)
    assert 'href="sound-cpu.wav"' in Path("run/report.html").read_text("utf-8")
    for flags, count in (((), 0), (("--include-model",), 2)):
        written = json.loads(call("report", "run", "--json", *flags).stdout)
        assert sum(name.endswith(".wav") for name in written["contents"]) == count


def test_scores_are_no_sound(machine, run, tmp_path):
    text = "(float[1, 4000] x) => (float[1, 4000] y) { y = Tanh(x) }"
    run("--out", "run", case=models.save(tmp_path, "scores", *models.build(text)))
    assert [*Path("run").glob("*.wav")] == []
