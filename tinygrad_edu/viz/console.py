"""Text that can be shown anywhere: control characters are spelled out, and so is ∂ where the console has none."""

import re
import sys

from ..engine.arrays import encodable

_ASCII = str.maketrans(
    {"∂": "d", "×": "*", "−": "-", "ᵀ": ".T", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~", "⟨": "<", "⟩": ">", "…": "..."}
)
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")


def for_console(text: str) -> str:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if "∂−⟨ᵀ⁴≤≈".encode(encoding, "ignore").decode(encoding) != "∂−⟨ᵀ⁴≤≈":
        text = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹⁻]+", lambda power: f"^{power[0].translate(_DIGITS)}", text).translate(_ASCII)
    return encodable(text)


class Text(str):
    """A string that `print` cannot choke on."""

    def __str__(self) -> str:
        return for_console(self)

    def __format__(self, spec: str) -> str:
        return format(for_console(self), spec)

    def __repr__(self) -> str:
        return repr(for_console(self))


def printable(text: str, longest: int = 120) -> str:
    """Text with control characters spelled out, as Python would, and cut to a length that fits a picture."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[: longest + 1])
    return shown if len(text) <= longest else shown[: longest - 1] + "…"
