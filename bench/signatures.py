"""Describes a model's inputs, outputs and dynamic axes, without the seconds that importing PyTorch takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Axes = Mapping[int, str]

BATCH: Axes = {0: "batch"}
ANY_IMAGE: Axes = {0: "batch", 2: "height", 3: "width"}
ANY_TEXT: Axes = {0: "batch", 1: "sequence"}
TEXT_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
POOLED = ("last_hidden_state", "pooler_output")


@dataclass(frozen=True)
class Signature:
    """The part of a model's interface that goes into the ONNX file. Every input has the same dynamic axes."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    axes: Axes
    options: Mapping[str, Any] = field(default_factory=dict)
