"""Models: `Module` and the usual parts that are built on it."""

from typing import TYPE_CHECKING

from ..engine.support import foreign
from .layers import MLP, Dropout, Layer, Neuron, Sequential
from .module import Module
from .perceptron import Perceptron

__all__ = ["MLP", "Dropout", "Layer", "Module", "Neuron", "Perceptron", "Sequential"]

if not TYPE_CHECKING:

    def __getattr__(name):
        foreign.no_attribute("nn", name)
