"""Pictures of a computation, its backward pass step by step, and the usual plots of training."""

from .drawing import Drawing
from .explanation import Explanation, Worksheet, explain
from .graph import draw
from .network import draw_network
from .plots import plot_activations, plot_confusion_matrix, plot_decision_boundary, plot_gradient_flow, plot_loss
from .story import Step

__all__ = [
    "Drawing",
    "Explanation",
    "Step",
    "Worksheet",
    "draw",
    "draw_network",
    "explain",
    "plot_activations",
    "plot_confusion_matrix",
    "plot_decision_boundary",
    "plot_gradient_flow",
    "plot_loss",
]
