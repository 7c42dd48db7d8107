"""Is this derivative right? `gradcheck` tries one point; `check_op` searches a domain, with hypothesis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .check import GradientError, Report, RoundingWarning, gradcheck

__all__ = ["GradientError", "Report", "RoundingWarning", "check_op", "gradcheck", "strategies"]

if TYPE_CHECKING:
    from . import strategies
    from .properties import check_op
else:  # a type checker that saw this would let every misspelt name through

    def __getattr__(name: str) -> Any:
        """These two need hypothesis, and `gradcheck` must work without it."""
        if name == "strategies":
            return import_module(".strategies", __name__)
        if name == "check_op":
            return import_module(".properties", __name__).check_op
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
