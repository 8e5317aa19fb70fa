"""What the lean models share."""

import torch
from torch import nn

# Tensor cores read rows in multiples of 16 bytes.
ROW_MULTIPLE = 8


def linear(weight: torch.Tensor, bias: torch.Tensor) -> nn.Linear:
    result = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
    result.weight, result.bias = nn.Parameter(weight), nn.Parameter(bias)
    return result
