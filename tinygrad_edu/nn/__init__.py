"""Models: `Module` and the usual parts that are built on it."""

from typing import TYPE_CHECKING

from ..engine.mistakes import hints
from .convolution import AvgPool2d, Conv1d, Conv2d, ConvTranspose2d, Flatten, MaxPool2d
from .embedding import Embedding
from .layers import MLP, Dropout, Layer, Neuron, Sequential
from .module import Module
from .normalisation import BatchNorm, LayerNorm
from .perceptron import Perceptron

__all__ = ["MLP", "Dropout", "Embedding", "Layer", "Module", "Neuron", "Perceptron", "Sequential"]
__all__ += ["AvgPool2d", "BatchNorm", "Conv1d", "Conv2d", "ConvTranspose2d", "Flatten", "LayerNorm", "MaxPool2d"]

if not TYPE_CHECKING:

    def __getattr__(name):
        hints.no_attribute("nn", name)
