"""Optimizers, which turn gradients into better weights, with clipping and learning-rate schedules."""

from .base import Optimizer
from .clipping import clip_grad_norm
from .rules import SGD, Adam, AdamW, RMSProp
from .schedules import cosine_schedule, step_schedule

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSProp", "clip_grad_norm", "cosine_schedule", "step_schedule"]
