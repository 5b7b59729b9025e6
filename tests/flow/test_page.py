"""report.html, in Chromium. Screenshots are left in each test's temporary folder."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

from dmlbisect._formats.difference import Zone
from dmlbisect._trial.log.folder import RunFolder
from dmlbisect._trial.log.layers import Layer, LayersRecord
from dmlbisect._util.progress import Progress

from ..support import browser, models

SHAPES = """(float[1, 2, 16000] audio, float[1, 3, 48, 64] image, float[2, 3, 8] x)
    => (float[1, 2, 16000] wave, float[1, 3, 48, 64] picture, float[2, 3, 8] y) {
    wave = Tanh(audio)  picture = Tanh(image)  y = Tanh(x) }"""


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield browser.launch(playwright)


@pytest.fixture
def view(chromium, machine, run, tmp_path):
    """Opens the report of a regression, and fails on any request, dialog or console message."""
    machine.picture("G E G G W W")
    model, feed = models.build(SHAPES)
    time, (y, x) = np.linspace(0, 1, 16000), np.mgrid[:48, :64] / 64
    feed["audio"] = np.float32([[np.sin(pitch * time**2) * (1 - time) for pitch in (90, 40)]])
    feed["image"] = np.float32([[x, y, np.hypot(x - 0.3, y - 0.3) < 0.15]])
    case = models.save(tmp_path, "shapes", *models.renamed(model, feed, models.HOSTILE))
    url = Path(run("--all", case=case)["run_dir"], "report.html").as_uri()
    page, events = chromium.new_page(), []
    page.on("request", lambda request: request.url == url or events.append(request.url))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("console", lambda message: events.append(message.text))
    page.goto(url)
    yield page
    page.close()
    assert events == []


def test_each_wrong_output_has_a_chart_and_a_picture(view):
    assert [view.locator(kind).count() for kind in (".chart", ".wave", ".panels")] == [3, 2, 2]
    assert (
        view.locator("img").evaluate_all("all => all.map(i => i.naturalWidth)")
        == [64] * 3 + [8] * 3
    )
    chart = view.locator(".chart").first
    band = chart.locator(".band").bounding_box()["y"]

    def heights(kind):
        return [mark.bounding_box()["y"] for mark in chart.locator(kind).all()]

    # Shape and words tell them apart, without colour.
    good, wrong = heights("circle.good"), heights("path.wrong")
    assert (len(good), len(wrong), len(heights(".absent"))) == (3, 2, 1)
    assert "no size" not in chart.text_content()
    assert max(wrong) < band < min(good)
    assert chart.text_content().split().count("wrong") == 2


def test_names_stay_text(view):
    assert view.locator("script").count() == 0
    assert view.locator("h3", has_text=models.HOSTILE).count() == 1
    assert view.locator("td", has_text=models.HOSTILE).count() == 1


def test_the_guilty_nodes_are_drawn(view, machine, call):
    machine.faulty = lambda model, job: len(model.graph.node) > 1
    (folder,) = Path("dmlbisect-runs").glob("[!.]*")
    assert call("explain", folder).exit_code == 0
    view.reload()
    assert view.locator(".nodes text").all_text_contents() == ["Tanh", "Tanh"]
    assert view.locator("pre", has_text="= Tanh (x0)").count() == 1


def test_light_and_dark_and_narrow(view):
    brightness = {}
    for scheme in ("light", "dark"):
        view.emulate_media(color_scheme=scheme)
        shot = view.screenshot(path=f"{scheme}.png", full_page=True)
        brightness[scheme] = np.median(Image.open(io.BytesIO(shot)).convert("L"))
    assert brightness["dark"] < 50 < 200 < brightness["light"]
    view.set_viewport_size({"width": 380, "height": 700})
    assert view.evaluate("document.documentElement.scrollWidth") == 380
    lines = """cell => { const text = document.createRange(); text.selectNodeContents(cell);
        return text.getClientRects().length }"""
    assert view.get_by_role("cell", name="1.13.1", exact=True).first.evaluate(lines) == 1


def chain(folder, count):
    """A model of so many nodes, in blocks of a product, an activation and a sum."""
    blocks = "  ".join(
        f"m{n} = MatMul(x{n}, w)  t{n} = Tanh(m{n})  x{n + 1} = Add(x{n}, t{n})"
        for n in range(count // 3)
    )
    text = f"(float[2, 4] x0, float[4, 4] w) => (float[2, 4] x{count // 3}) {{ {blocks} }}"
    return models.save(folder, "chain", *models.build(text))


def test_the_layers_are_measured_once(run, machine, tmp_path):
    machine.picture("G G G G W W")
    page = Path(run(case=(case := chain(tmp_path, 9)))["run_dir"], "report.html")
    trials, first = len(machine.trials), page.read_text("utf-8")
    run(case=case)
    assert (len(machine.trials), page.read_text("utf-8")) == (trials, first)
    assert "The model was cut into 6 layers" in first


def test_five_thousand_nodes_fit_on_a_screen(view, call):
    (path,) = Path("dmlbisect-runs").glob("[!.]*")
    with RunFolder.open(path, Progress()) as folder:
        layers = [
            Layer(f"n{n}", ("Conv",) * 5, Zone.WITHIN, 1e-4, 2e-3, 9.0, ()) for n in range(1000)
        ]
        layers[700] = replace(layers[0], name=models.HOSTILE, zone=Zone.BEYOND, error=None)
        layers[800] = replace(layers[0], name="loud", peak=1e5)
        layers[900] = replace(layers[0], name="slow", on_cpu=("Conv",))
        folder.append(LayersRecord("key", "a setup", 0, (*layers,), is_wrong=True))
        folder.append(replace(folder.answer(), layers="key"))
    assert call("report", path).exit_code == 0
    view.reload()
    rows = view.locator(".layers > .wide tbody tr td:nth-child(2)").all_text_contents()
    assert (rows[1:], models.HOSTILE in rows[0]) == (["loud", "slow"], True)
    assert view.locator(".layers details tbody tr").count() == 1000
    assert [view.locator(f".strip rect.{kind}").count() for kind in ("wrong", "open")] == [2, 1]
    assert view.locator(".strip rect.wrong").first.bounding_box()["width"] > 3
    top, table = (view.locator(kind).bounding_box() for kind in (".strip", ".layers"))
    assert table["y"] + table["height"] - top["y"] < 900
    assert view.locator("script").count() == 0
