"""Compile a training step: record it once on symbols, simplify the record, and write it out as a program.

There is no derivative and no optimizer formula here. Both come from running the ordinary code.
"""

from .step import CompiledStep, compile_step

__all__ = ["CompiledStep", "compile_step"]
