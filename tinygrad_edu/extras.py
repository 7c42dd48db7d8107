"""Optional dependencies: importing one that is missing says how to get it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports that come from an extra."""
    try:
        yield
    except ImportError as error:
        if sys.platform == "emscripten":
            instead = "a tg.Monitor shows the loss curve and the decision boundary here" if extra == "plot" else ""
            raise ImportError(
                f"{feature} does not run in a browser; {instead or 'for it, install tinygrad_edu on a computer'}"
            ) from error
        raise ImportError(
            f'{feature} needs the {extra} extra: run pip install ".[{extra}]" in your clone of tinygrad_edu. ({error})'
        ) from error
