"""The playground: its lessons run natively, and the built site is driven in Chromium."""

import functools
import http.server
import re
import runpy
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

SOURCE = Path(__file__).parents[1] / "docs" / "playground"

# What each lesson shows, in order, and some of what it says.
LESSONS = {
    "neuron": ("page", ""),
    "chain_rule": ("text picture text", "by the chain rule: 30.0"),
    "used_twice": ("page", ""),
    "descent": ("text picture", "loss 0.0000, w 1.998, b 1.002"),
    "homework": ("page", ""),
    "wrong_derivative": ("error", "Likely slip: wrong sign"),
    "will_not_learn": ("text", "1. unscaled, at X"),
    "xor": ("text picture", "[1, 0] gives 0.9"),
}


def natively(code):
    seen = []
    runpy.run_path(str(SOURCE / "runner.py"))["run"](code, lambda *message: seen.append(message))
    kinds = re.sub("(text )+", "text ", "".join(f"{kind} " for kind, _, _ in seen)).strip()
    return kinds, "".join(text for kind, text, _ in seen if kind in ("text", "error"))


@pytest.mark.parametrize("file", sorted(SOURCE.glob("lessons/*.py")), ids=lambda file: file.stem)
def test_lesson(file):
    (kinds, text), expected = natively(file.read_text("utf-8")), LESSONS[file.stem[2:]]
    assert kinds == expected[0] and expected[1] in text


def test_the_net_learns_once_it_is_mended():
    code = (SOURCE / "lessons" / "7_will_not_learn.py").read_text("utf-8").replace("model = ", "X /= 100\nmodel = ")
    assert natively(code)[1].startswith("1. linear")
    assert re.match(r"No fault.*\naccuracy: (9\d|100)%", natively(code.replace("(2, 16)", '(2, 16, "tanh")'))[1])


@pytest.fixture(scope="module")
def serve():
    """Serves a folder on a port of its own. Gives the address, and the list of paths that are asked for."""
    servers = []

    def serve(folder):
        asked = []
        handler = type(
            "Handler",
            (http.server.SimpleHTTPRequestHandler,),
            {"log_message": lambda self, *_: asked.append(self.path)},
        )
        servers.append(http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(handler, directory=folder)))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}", asked

    yield serve
    for server in servers:
        server.shutdown()


@pytest.fixture(scope="module")
def site(tmp_path_factory, serve):
    root = tmp_path_factory.mktemp("host")
    subprocess.run([sys.executable, SOURCE / "build.py", root / "course" / "week 1"], check=True)
    assert sum(file.stat().st_size for file in root.rglob("*")) < 30e6
    return f"{serve(root)[0]}/course/week%201/"


def finished(page, status="Done"):
    expect(page.locator("#status")).to_have_text(status, timeout=60_000)
    return page.locator("#output")


def run(page, code):
    page.locator(".cm-content").fill(code)
    page.keyboard.press("Control+Enter")


@pytest.mark.slow
def test_it_is_linted(tmp_path):
    shutil.copytree(SOURCE, tmp_path, dirs_exist_ok=True)
    for command in ("npm ci --silent", "npx biome ci"):
        subprocess.run(command.split(), cwd=tmp_path, check=True)


@pytest.mark.slow
def test_the_lessons_in_a_browser(new_page, site):
    (page := new_page()).goto(site)
    finished(page)
    stepper = page.frame_locator("#output iframe")
    stepper.locator("#next").click()
    expect(stepper.locator("#title")).to_have_text("m = w × x")
    for k, (kinds, words) in enumerate(LESSONS.values()):
        page.select_option("#lessons", index=k)
        expect(finished(page)).to_contain_text(words)
        shown = page.eval_on_selector_all("#output > *", "all => all.map(x => x.className || x.tagName)")
        assert " ".join(shown).replace("IFRAME", "page").replace("FIGURE", "picture") == kinds
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    assert "<svg" in Path(download.value.path()).read_text("utf-8")
    page.select_option("#lessons", index=4)
    stepper.locator("input").nth(1).fill("8")
    page.keyboard.press("Enter")
    expect(stepper.locator("#card")).to_contain_text("Likely slip: the sign")


@pytest.mark.slow
def test_errors_endless_programs_and_reloading(new_page, site):
    (page := new_page(color_scheme="dark")).goto(site)
    finished(page)
    run(page, "while True: pass")
    finished(page, "Running…")
    page.click("#stop")
    run(page, "while True: print('<b>more</b>')")
    assert len(finished(page, "Stopped").text_content()) < 101_000 and not page.locator("#output b").count()
    for code, words in [
        ("import tinygrad_edu as tg\ntg.viz.plot_loss([1])", "does not run in a browser"),
        ("import tinygrad_edu as tg\ntg.draw(tg.Value(1)).save('a.pdf')", "as .svg"),
        ("x = 1\nx +* 2", "SyntaxError"),
        ("import tinygrad_edu as tg\ntg.Value(-1).log().backward()\nprint(3)", "log needs a positive input"),
    ]:
        run(page, code)
        expect(finished(page)).to_contain_text(re.compile(f"Line 2: .*{words}", re.DOTALL))
        expect(page.locator(".at-fault")).to_have_text(code.splitlines()[1])
    page.reload()
    expect(finished(page)).to_contain_text("log needs a positive input")


@pytest.mark.slow
def test_on_a_phone(new_page, site):
    (page := new_page(390, 844, has_touch=True, is_mobile=True)).goto(site)
    finished(page)
    page.frame_locator("#output iframe").locator("#next").tap()
    assert page.evaluate("document.documentElement.scrollWidth") == 390


REACHING = """
import js, pathlib
print("origin", js.origin, hasattr(js, "document"), hasattr(js, "localStorage"))
js.eval('''fetch("ELSEWHERE/a", {mode: "no-cors"}).catch(() => 0); import("ELSEWHERE/b").catch(() => 0); 0''')
for attempt in ('indexedDB.open("x")', 'r = new XMLHttpRequest(); r.open("GET", "ELSEWHERE/c", false); r.send()'):
    try:
        js.eval(attempt)
    except Exception:
        print("refused")
page = '''<img src="ELSEWHERE/d"><link rel=prefetch href="ELSEWHERE/e"><p>harmless</p><a href="ELSEWHERE/f">go</a>
<meta http-equiv=refresh content="0;ELSEWHERE/g"><script>document.querySelector("p").remove()</script>'''
picture = '<svg xmlns="http://www.w3.org/2000/svg"><image href="ELSEWHERE/h"/></svg>'
for name, text in {"a.html": page, "a.svg": picture}.items():
    pathlib.Path(name).write_text(text)
    pathlib.Path(name)
"""


@pytest.mark.slow
def test_a_link(new_page, site, serve, tmp_path):
    elsewhere, asked = serve(tmp_path)
    (page := new_page(permissions=["clipboard-read", "clipboard-write"])).goto(site)
    page.locator(".cm-content").fill(mine := "print('mine: θ & <i>#1</i> + 100%')")
    page.click("#link")
    finished(page, "Link copied")
    copied = page.evaluate("navigator.clipboard.readText()")

    page.goto(f"{site}#{urlencode({'code': REACHING.replace('ELSEWHERE', elsewhere)})}")
    page.reload()
    expect(finished(page, "Not run yet")).to_be_empty()
    page.click("#run")
    expect(finished(page)).to_contain_text("origin null False False refused refused")
    expect(page.frame_locator("#output iframe").locator("p")).to_have_text("harmless")
    page.frame_locator("#output iframe").locator("a").click()
    page.locator(".cm-content").fill("print('an edit to the link')")
    page.select_option("#lessons", index=0)
    expect(finished(page)).to_have_text(mine[7:-2])
    assert asked == []

    (other := new_page()).goto(copied)
    expect(other.locator(".cm-content")).to_have_text(mine)
