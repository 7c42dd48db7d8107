"""Pictures of a computation, its backward pass step by step, and the usual plots of training."""

from .diagnostic_plots import plot_descent, plot_histograms
from .drawing import Drawing
from .explanation import Explanation, Worksheet, explain
from .graph import draw
from .homework import Homework
from .marking import Marks
from .monitor import Monitor
from .network import draw_network
from .plots import plot_activations, plot_confusion_matrix, plot_decision_boundary, plot_gradient_flow, plot_loss
from .report import Report
from .steps import Step

__all__ = ["Drawing", "Explanation", "Monitor", "Step", "draw", "draw_network", "explain"]
__all__ += ["Homework", "Marks", "Report", "Worksheet"]
__all__ += ["plot_activations", "plot_confusion_matrix", "plot_decision_boundary", "plot_loss"]
__all__ += ["plot_descent", "plot_gradient_flow", "plot_histograms"]
