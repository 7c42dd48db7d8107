"""Run a program, and report what it prints and shows as `emit(kind, text, line)`."""

import ast
import io
import linecache
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import tinygrad_edu as tg
from tinygrad_edu import viz

NAME = "program.py"


class Printed(io.TextIOBase):
    def __init__(self, emit):
        self.emit = emit

    def write(self, text):
        self.emit("text", text, 0)
        return len(text)


def show(x, emit):
    """A line that is just a picture, an explanation or a report shows it. So does one that saves a picture."""
    if isinstance(x, viz.Explanation | viz.Worksheet):
        emit("page", x.html(), 0)
    elif isinstance(x, viz.Drawing):
        emit("picture", x.render().decode(), 0)
    elif isinstance(x, Path) and x.suffix in (".svg", ".html") and x.is_file():
        emit("picture" if x.suffix == ".svg" else "page", x.read_text("utf-8"), 0)
    elif isinstance(x, viz.Marks | viz.Report | tg.Diagnosis):
        emit("text", f"{x}\n", 0)


def run(code, emit):
    linecache.cache[NAME] = (len(code), None, code.splitlines(keepends=True), NAME)
    hook, sys.displayhook = sys.displayhook, lambda x: show(x, emit)
    try:
        with redirect_stdout(Printed(emit)), redirect_stderr(Printed(emit)):
            tg.seed(0)
            exec(compile(ast.Interactive(ast.parse(code, NAME).body), NAME, "single"), {"__name__": "__main__"})
    except SystemExit:
        pass
    except BaseException as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == NAME]
        line = lines[-1] if lines else getattr(error, "lineno", 0)
        message = "".join(traceback.format_exception_only(error))
        emit(
            "error",
            message.replace(f"{type(error).__module__}.{type(error).__name__}", type(error).__name__),
            line or 0,
        )
    finally:
        sys.displayhook = hook
