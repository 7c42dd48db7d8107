"""The step-by-step page, driven in headless Chromium. Set SCREENSHOTS to a folder to keep pictures of it."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import tinygrad_edu as tg
from tinygrad_edu import Value

pytestmark = pytest.mark.slow


@pytest.fixture
def page(request):
    executable = shutil.which("chromium")
    assert executable, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable)
        page, trouble = browser.new_page(viewport={"width": 1400, "height": 720}, offline=True), []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request.url))
        yield page
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{request.node.name}.png", full_page=True)
        browser.close()
        assert not trouble


def explanation(label="x"):
    h = 3 * Value(2, label)
    h.label = "h"
    return tg.explain(h * h + h)


def visible(page, selector):
    return [text.text_content() for text in page.locator(selector).all() if text.is_visible()]


def test_stepping(page, tmp_path):
    page.goto(explanation().save(tmp_path / "a.html").as_uri())
    layout = page.locator(".n1").bounding_box()
    assert (visible(page, ".value"), visible(page, ".gradient")) == (["2"], [])
    page.click("#next")
    expect(page.locator("#card")).to_contain_text("h = 3 × x")
    assert visible(page, ".value") == ["2", "6"] and page.locator(".lit").count() == 2
    for _ in range(6):
        page.keyboard.press("ArrowRight")
    assert page.locator("#card dd").all_text_contents() == ["1", "g × h", "1 × 6", "6", "7"]
    expect(page.locator("#card")).to_contain_text("∂L/∂h so far")
    assert "∂L/∂h = 13" not in visible(page, ".gradient")
    page.keyboard.press("End")
    assert "∂L/∂x = 39" in visible(page, ".gradient")
    expect(page.locator("#next")).to_be_disabled()
    page.click("#back")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#count")).to_have_text("8 / 10")
    assert page.locator(".n1").bounding_box() == pytest.approx(layout, abs=4)


def test_slider_play_zoom_and_pan(page, tmp_path):
    model = tg.nn.MLP(2, [3, 1], "sigmoid", "sigmoid")
    loss = tg.losses.mse(model([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0])
    page.goto(tg.explain(loss).save(tmp_path / "a.html").as_uri())
    page.locator("#slider").fill("8")
    page.click("#play")
    expect(page.locator("#count")).to_have_text("10 / 15")
    page.click("#play")
    box = page.locator(".n0")
    start = box.bounding_box()
    page.click("#larger")
    zoomed = box.bounding_box()
    assert zoomed["width"] == pytest.approx(1.3 * start["width"], rel=0.05)
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(650, 430)
    page.mouse.up()
    assert box.bounding_box()["x"] == pytest.approx(zoomed["x"] + 50, abs=1)
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"document.querySelector('.n0').getBoundingClientRect().width > {zoomed['width'] * 1.2}")
    page.click("#fit")
    assert box.bounding_box() == pytest.approx(start, abs=1)


def test_two_on_one_page_and_a_hostile_label(page):
    label = '</script><img src=x onerror="throw 1">'
    page.set_content(explanation(label)._repr_html_() + explanation()._repr_html_())
    first, second = page.frame_locator("iframe >> nth=0"), page.frame_locator("iframe >> nth=1")
    first.locator("#next").click()
    expect(first.locator("#card #title")).to_have_text(f"h = 3 × {label}")
    page.keyboard.press("ArrowRight")
    expect(first.locator("#count")).to_have_text("3 / 10")
    expect(second.locator("#count")).to_have_text("1 / 10")
