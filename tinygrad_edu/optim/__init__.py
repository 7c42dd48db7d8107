"""Optimizers, which turn gradients into better weights, with clipping and learning-rate schedules."""

from .base import Optimizer
from .rules import SGD, Adam, AdamW, RMSProp
from .tools import clip_grad_norm, cosine_schedule, step_schedule

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSProp", "clip_grad_norm", "cosine_schedule", "step_schedule"]
