"""The pages, driven in Chromium and Firefox. Set SCREENSHOTS to a folder to keep pictures of them."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect
from selenium import webdriver

import tinygrad_edu as tg
from tinygrad_edu import Value

from .test_homework import CASES, fan_out, neuron

pytestmark = pytest.mark.slow

# The smallest text in the lit boxes, in pixels, and whether the active box and its target are wholly in view.
MEASURE = """(() => {
  const room = main.getBoundingClientRect(), card = $("card").getBoundingClientRect();
  const scale = svg.getBoundingClientRect().width / svg.viewBox.baseVal.width;
  const within = box => box.left >= room.left - 1 && box.right <= room.right + 1
    && box.top >= room.top - 1 && box.bottom <= room.bottom + 1;
  const seen = name => [...document.querySelectorAll(name)].every(node => within(node.getBoundingClientRect()));
  const sizes = [...document.querySelectorAll(".node.lit text, .node.target text")]
    .map(text => text.getAttribute("font-size") * scale);
  const apart = card.left >= room.right - 1 || card.top >= room.bottom - 1;
  return {text: Math.min(99, ...sizes), active: seen(".node.lit"), target: seen(".node.target"), apart,
          fits: document.documentElement.scrollWidth <= innerWidth};
})()"""


def xor():
    model = tg.nn.MLP(2, [3, 1], "sigmoid", "sigmoid")
    return tg.explain(tg.losses.mse(model([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]))


def visible(page, selector):
    return [text.text_content() for text in page.locator(selector).all() if text.is_visible()]


def settled(page):
    page.evaluate("new Promise(done => setTimeout(() => requestAnimationFrame(() => requestAnimationFrame(done))))")


def opened(page, explanation, folder, fragment=""):
    page.goto(explanation.save(folder / "a.html").as_uri() + fragment)
    settled(page)
    return page


def zoom(page):
    settled(page)
    return page.evaluate("panzoom.getScale()")


def test_stepping(new_page, tmp_path):
    page = opened(new_page(), fan_out(), tmp_path)
    assert (visible(page, ".value"), visible(page, ".gradient")) == (["2"], [])
    page.click("#next")
    expect(page.locator("#card")).to_contain_text("h = 3 × x")
    assert visible(page, ".value") == ["2", "6"] and page.locator(".lit").count() == 2
    for key in ["ArrowRight"] * 3 + ["PageDown"] * 4 + ["PageUp", "Alt+ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator("#card")).to_contain_text("∂y/∂h so far = 1 + 6 = 7")
    assert "∂y/∂h = 13" not in visible(page, ".gradient") and page.url.endswith("#step=8")
    page.reload()
    expect(page.locator("#count")).to_have_text("8 / 10")
    settled(page)
    page.click("#fit")
    page.click(".n0")
    expect(page.locator("#card")).to_contain_text("Result: ∂y/∂x = 39")
    expect(page.locator("#next")).to_be_disabled()


@pytest.mark.parametrize(("width", "height"), [(1920, 1080), (1280, 720), (768, 1024), (390, 844), (844, 390)])
@pytest.mark.parametrize("example", [neuron, xor])
def test_every_step_is_legible(new_page, tmp_path, example, width, height):
    page = opened(new_page(width, height), example(), tmp_path)
    for _ in range(page.evaluate("steps.length")):
        found = page.evaluate(MEASURE)
        assert found["text"] >= 14 and found["active"] and found["apart"] and found["fits"]
        assert found["target"] or min(width, height) < 500  # a phone has room for one box of tensors
        page.keyboard.press("ArrowRight")
        settled(page)
    page.locator("#slider").fill("9")
    settled(page)


def test_play_zoom_pan_and_resize(new_page, tmp_path):
    page = opened(new_page(color_scheme="dark"), xor(), tmp_path, "#step=9")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 24, 28)"
    start = zoom(page)
    page.click("#larger")
    page.keyboard.press("Space")
    expect(page.locator("#count")).to_have_text("10 / 15")
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Play")
    page.set_viewport_size({"width": 1000, "height": 700})
    assert zoom(page) == pytest.approx(1.3 * start)
    page.keyboard.press("-")
    assert zoom(page) == pytest.approx(start)
    before = page.locator(".n0").bounding_box()
    page.mouse.move(300, 400)
    page.mouse.down()
    page.mouse.move(350, 430)
    page.mouse.up()
    settled(page)
    assert page.locator(".n0").bounding_box()["x"] == pytest.approx(before["x"] + 50, abs=1)
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"panzoom.getScale() > {start}")
    page.keyboard.press("0")
    settled(page)
    assert page.locator("main svg").bounding_box()["height"] <= page.locator("main").bounding_box()["height"] + 1
    expect(page.locator("#count")).to_have_text("10 / 15")


def test_a_pinch_zooms_and_a_tap_steps(new_page, tmp_path):
    page = opened(new_page(390, 844, has_touch=True, is_mobile=True), neuron(), tmp_path, "#step=3")
    page.locator(".node.lit").tap()
    expect(page.locator("#title")).to_contain_text("back to z")
    start, touch = zoom(page), page.context.new_cdp_session(page)
    for kind, gap in [("touchStart", 30), ("touchMove", 60), ("touchMove", 120), ("touchEnd", None)]:
        points = [{"x": 195 + side * gap, "y": 300, "id": side + 1} for side in (-1, 1)] if gap else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    assert zoom(page) > 1.3 * start


def test_a_nan_is_explained(new_page, tmp_path):
    page = opened(new_page(), tg.explain(Value(-1, "x").log() * 2), tmp_path, "#step=2")
    expect(page.locator("#fault")).to_contain_text("log needs a positive input")


def test_two_on_one_page_and_a_hostile_label(new_page):
    label, page = '</script><img src=x onerror="throw 1">@DATA@', new_page()
    hostile = tg.explain(3 * Value(2, label))
    page.set_content(hostile._repr_html_() + fan_out()._repr_html_() + hostile.worksheet()._repr_html_())
    first, second, third = (page.frame_locator(f"iframe >> nth={k}") for k in range(3))
    first.locator("#next").click()
    expect(first.locator("#title")).to_have_text(f"L = 3 × {label}")
    page.keyboard.press("ArrowRight")
    expect(first.locator("#count")).to_have_text("3 / 4")
    expect(second.locator("#count")).to_have_text("1 / 10")
    expect(third.locator("fieldset").last).to_contain_text(label)


def test_the_page_marks_as_check_does(new_page, tmp_path):
    page, rng = new_page(), np.random.default_rng(0)
    cases = [case[:2] for case in CASES]
    for _ in range(40):  # right, nearly right, and wrong in ways that may follow from one another
        totals = {step.derivative[4:]: float(step.total) for step in neuron().steps}
        factors = rng.choice([1, 1, -1, -1, 1.008, 1.02, 2], len(totals))
        cases.append((neuron, {x: round(g * k, rng.integers(1, 4)) for (x, g), k in zip(totals.items(), factors)}))
    for sheet, answers in cases:
        page.goto(sheet().worksheet().save(tmp_path / "sheet.html")[0].as_uri())
        for name, answer in answers.items():
            boxes = page.locator("fieldset", has_text=re.compile(f"/∂{name}$")).locator("input").all()
            for box, number in zip(boxes, np.ravel(answer), strict=True):
                box.fill(str(number).replace("-", "−"))
        page.keyboard.press("Enter")
        shown = [line for line in page.locator("output").all_text_contents() if "wrong" in line]
        assert shown == [line for line in sheet().check(answers).lines if line.startswith("∂")]
    for minus_one in ("–1", "- 1", "−2/2", "-1,0"):
        assert page.evaluate("text => parsed(text)", minus_one) == -1
    page.locator("input").first.fill("one")
    page.click("#check")
    expect(page.locator("output").first).to_contain_text("Type a number")


def test_in_firefox(tmp_path):
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    options.binary_location = shutil.which("firefox-esr")
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as browser:
        browser.set_window_size(1280, 800)
        browser.get(neuron().save(tmp_path / "a.html").as_uri())
        browser.find_element("id", "next").click()
        for _ in range(8):
            webdriver.ActionChains(browser).send_keys(webdriver.Keys.PAGE_DOWN).pause(0.2).perform()
            found = browser.execute_script("return window.eval(arguments[0])", MEASURE)
            assert found["text"] >= 14 and found["active"] and found["target"] and found["apart"]
        if folder := os.environ.get("SCREENSHOTS"):
            browser.save_screenshot(Path(folder) / "firefox.png")
        webdriver.ActionChains(browser).send_keys(" ").perform()
        assert [browser.find_element("id", name).text for name in ("play", "count")] == ["Pause", "10 / 13"]
        browser.get(fan_out().worksheet().save(tmp_path / "sheet.html")[0].as_uri())
        browser.find_elements("tag name", "input")[2].send_keys("12", webdriver.Keys.ENTER)
        assert "you missed its use in y" in browser.find_element("id", "card").text
