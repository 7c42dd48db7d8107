"""What is left behind by each pass: the results of the forward one, and the gradients of the backward one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import errors
from .arrays import Array, all_finite
from .faults import is_healthy, non_finite
from .ledger import clock
from .pieces import is_trainable_leaf
from .slips import source_notes

if TYPE_CHECKING:
    from ..op import Op
    from ..value import Value


def untracked(op: Op, inputs: tuple[Any, ...], saved: tuple[Array, ...], node: Any) -> Value:
    """Finish a result that no backward pass will reach, and that has let go of its inputs.

    A probability keeps them after all, so that its logits can be found. So does a piece of one, or of a leaf.
    """
    node._notes = source_notes(inputs)
    if op.squashes or (op.rearranges and all(map(_is_worth_finding, inputs))):
        node.inputs, node._saved = inputs, saved
    return node


def _is_worth_finding(x: Any) -> bool:
    return (x.op.squashes or x.op.rearranges) if x.inputs else is_trainable_leaf(x)


def write_down(root: Value, seed: Array, gradients: dict[Any, Array]) -> None:
    """Check the gradients, and only then give each Value its own."""
    unusual, healthy, now = [], is_healthy(root), next(clock)
    for node, gradient in gradients.items():
        if node.op is None:
            if node._order and node._order > root._order:  # requires_grad was switched on after the forward pass
                raise errors.tracked_too_late(node)
            if node._grad is not None:  # leaves accumulate
                gradients[node] = gradient = node._grad + gradient
                unusual.append(node)
            elif ledger := node._ledger:
                ledger.since, ledger.added = now, 0
            healthy = healthy and all_finite(gradient)
        elif node._grad is not None or (node._notes and node.op.bypassed):
            unusual.append(node)
    if not healthy:
        raise non_finite(root, seed)
    if unusual:
        _date([x for x in unusual if x.op is None], [x for x in unusual if x.op and x._grad is not None], now)
        for bypass in [node.op.bypassed(node, gradients[node]) for node in unusual if node.op and node.op.bypassed]:
            # Nothing depends on these, but you may want to look at them.
            gradients |= {x: gradients.get(x, 0) + gradient for x, gradient in bypass.items()}
    for node, gradient in gradients.items():
        node._grad = gradient


def _date(added_to: list[Any], repeated: list[Any], now: int) -> None:
    """A sum is as old as its oldest part. What comes through a node for the second time is as old as that node."""
    for leaf in added_to:
        if (ledger := leaf._ledger) and ledger.parameter:
            since = ledger.since
            if leaf._grad is ledger.shown:
                ledger.notice_edits()
            ledger.added = now if ledger.since == since else 0
    for node in repeated:
        for x in node.inputs:
            if x.op is None and x._ledger:
                x._ledger.since, x._ledger.added = min(x._ledger.since, node._order), now
