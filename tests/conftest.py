"""Property tests are seeded and quick. For a long search: pytest --hypothesis-profile thorough."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import tinygrad_edu as tg

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=5000)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _seeded():
    tg.seed(0)


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason="PyTorch is an optional oracle")


@pytest.fixture(autouse=True)
def _no_figures_left_open():
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.fixture
def new_page(request):
    """Opens pages in headless Chromium. A script's error, or a request to anywhere else, fails the test."""
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser, pages, trouble = playwright.chromium.launch(executable_path=shutil.which("chromium")), [], []
        local = ("file:", "blob:", "data:", "http://127.0.0.1:")

        def new_page(width=1280, height=720, **options):
            pages.append(page := browser.new_context(viewport={"width": width, "height": height}, **options).new_page())
            page.on("pageerror", lambda error: trouble.append(error))
            page.on("request", lambda request: request.url.startswith(local) or trouble.append(request.url))
            return page

        yield new_page
        for k, page in enumerate(pages if (folder := os.environ.get("SCREENSHOTS")) else []):
            page.screenshot(path=Path(folder) / f"{request.node.name}-{k}.png")
        browser.close()
        assert not trouble


@pytest.fixture(params=["firefox", "webkit"])
def other_browser(request, monkeypatch):
    """Firefox or WebKit, through Selenium. WebKitGTK has no headless mode, so it gets a display of its own."""
    from selenium import webdriver

    with contextlib.ExitStack() as stack:
        if request.param == "firefox":
            options = webdriver.FirefoxOptions()
            options.add_argument("-headless")
            options.binary_location = shutil.which("firefox-esr")
            browser = webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver")))
        else:
            display = stack.enter_context(subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE))
            stack.callback(display.terminate)
            monkeypatch.setenv("DISPLAY", f":{int(display.stdout.readline())}")
            service = webdriver.WebKitGTKService(shutil.which("WebKitWebDriver"))
            browser = webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)
        stack.enter_context(browser).set_window_size(1280, 800)
        yield browser
        if folder := os.environ.get("SCREENSHOTS"):
            browser.save_screenshot(Path(folder) / f"{request.node.name}.png")
