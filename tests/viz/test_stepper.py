"""The stepper, driven in Chromium, Firefox and WebKit. Set SCREENSHOTS to a folder to keep pictures of them."""

import re

import pytest
from playwright.sync_api import expect
from selenium import webdriver

import tinygrad_edu as tg
from tinygrad_edu import Value

from .test_marking import fan_out, neuron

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
  const legend = $("legend").getBoundingClientRect(), swatch = getComputedStyle($("legend").firstChild).backgroundColor;
  return {text: Math.min(99, ...sizes), active: seen(".node.lit"), target: seen(".node.target"), apart,
          legend: legend.height > 0 && legend.bottom <= innerHeight + 1 && swatch === "rgb(233, 237, 242)",
          hasTarget: Boolean(document.querySelector(".target")),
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
    return page.evaluate("svg.getBoundingClientRect().width")


def assert_legible(found, on_a_phone):
    """A phone may have room for one box only, which must be the one that gets the gradient."""
    assert found["text"] >= 14 and found["target"] and found["apart"] and found["fits"] and found["legend"], found
    assert found["active"] or (on_a_phone and found["hasTarget"])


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
        assert_legible(page.evaluate(MEASURE), on_a_phone=min(width, height) < 500)
        page.keyboard.press("ArrowRight")
        settled(page)
    page.locator("#slider").fill("9")
    settled(page)


def test_play_zoom_scroll_and_resize(new_page, tmp_path):
    page = opened(new_page(color_scheme="dark"), xor(), tmp_path, "#step=9")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(22, 24, 28)"
    start = zoom(page)
    page.keyboard.press("+")
    page.keyboard.press("Space")
    expect(page.locator("#count")).to_have_text("10 / 15")
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Play")
    page.set_viewport_size({"width": 1000, "height": 700})
    assert zoom(page) == pytest.approx(1.3 * start, abs=2)
    page.click("#smaller")
    assert zoom(page) == pytest.approx(start, abs=2)
    page.mouse.move(300, 400)
    page.mouse.wheel(-3000, -3000)
    page.wait_for_function("main.scrollLeft + main.scrollTop === 0")
    page.keyboard.press("0")
    assert zoom(page) < start and page.evaluate("main.scrollWidth === main.clientWidth")
    expect(page.locator("#count")).to_have_text("10 / 15")


def test_space_presses_a_button_and_an_inputs_box_keeps_the_place(new_page, tmp_path):
    page = opened(new_page(), neuron(), tmp_path, "#step=8")
    page.focus("#back")
    page.keyboard.press("Space")
    page.click("#fit")
    page.locator(".node", has_text=re.compile(r"^\s*x\s+2")).click()
    expect(page.locator("#count")).to_have_text("7 / 13")
    expect(page.locator("#play")).to_have_text("Play")


def test_every_leaf_is_listed(new_page, tmp_path):
    page = opened(new_page(), tg.explain(sum(Value(k, f"x{k}") for k in range(15))), tmp_path)
    expect(page.locator("#lines p")).to_have_count(15)


def test_a_tap_steps_and_a_swipe_carries_on_to_the_page(new_page):
    page = new_page(390, 844, has_touch=True, is_mobile=True)
    phone = '<meta name="viewport" content="width=device-width">'
    page.set_content(f'{phone}{neuron()._repr_html_()}<div style="height: 2000px"></div>')
    stepper = page.frame_locator("iframe")
    stepper.locator("#next").tap()
    stepper.locator(".node.lit").tap()
    expect(stepper.locator("#title")).to_contain_text("back to m")
    touch = page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 280), *(("touchMove", y) for y in range(260, 100, -20)), ("touchEnd", None)]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 195, "y": y}] if y else []})
    page.wait_for_function("scrollY > 50")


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


@pytest.mark.parametrize("width", [1280, 390])
def test_in_other_browsers(other_browser, tmp_path, width):
    """In a frame, for their windows cannot be as narrow as a phone."""
    browser = other_browser
    (tmp_path / "a.html").write_text(
        f'<meta charset="utf-8"><div style="max-width: {width}px">{neuron()._repr_html_()}', "utf-8"
    )
    browser.get((tmp_path / "a.html").as_uri())
    browser.switch_to.frame(0)
    browser.find_element("id", "next").click()
    for _ in range(8):
        webdriver.ActionChains(browser).send_keys(webdriver.Keys.PAGE_DOWN).pause(0.2).perform()
        assert_legible(browser.execute_script("return window.eval(arguments[0])", MEASURE), width < 500)
    browser.find_element("id", "back").send_keys(" ")
    assert [browser.find_element("id", name).text for name in ("play", "count")] == ["Play", "9 / 13"]
