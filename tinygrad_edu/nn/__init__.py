"""Models: `Module` and the usual parts that are built on it."""

from .layers import MLP, Dropout, Layer, Neuron, Sequential
from .module import Module
from .perceptron import Perceptron

__all__ = ["MLP", "Dropout", "Layer", "Module", "Neuron", "Perceptron", "Sequential"]
