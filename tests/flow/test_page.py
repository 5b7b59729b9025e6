"""report.html, in Chromium. Screenshots are left in each test's temporary folder."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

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
