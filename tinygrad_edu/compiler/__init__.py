"""Compile a training step: record it once on symbols, simplify the record, and write it out as a program.

There is no derivative and no optimizer formula here. Both come from running the ordinary code.

`step.py` leads through `record.py` and `simplify.py` to a back end. On the way, `verify.py` tries a user's code out,
`mutable_state.py` deals with its changes to arrays, and `watch.py` notices when a recording is stale.
`numpy_backend.py` writes the program as it stands; `native/` turns it into machine code.
"""

from .step import CompiledStep, compile_step

__all__ = ["CompiledStep", "compile_step"]
