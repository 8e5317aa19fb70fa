"""Runs a PyTorch model with an honest implementation's FP16 rounding, or with a deliberately broken attention."""

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def rounded(tensor):
    return tensor.half().float()


def attention_weights(query, key, attn_mask=None, scale=None, **_):
    scores = query @ key.transpose(-1, -2) * (scale or query.shape[-1] ** -0.5)
    return (scores if attn_mask is None else scores.masked_fill(~attn_mask, -torch.inf)).softmax(-1)


class Fp16Operands(TorchFunctionMode):
    """Matrix products take FP16 operands; accumulation, norms, softmax and the residual stream stay FP32."""

    def __init__(self):
        super().__init__()
        # For each layer, the mean over queries of the largest attention weight.
        self.peaks = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is functional.scaled_dot_product_attention:
            query, key, value = map(rounded, args)
            weights = attention_weights(query, key, **kwargs)
            self.peaks.append(weights.amax(-1).mean().item())
            return rounded(weights) @ value
        if function in (functional.linear, functional.conv2d):
            args = (rounded(args[0]), rounded(args[1]), *args[2:])
        return function(*args, **(kwargs or {}))


class MeanAttention(TorchFunctionMode):
    """In the given layers, every query gets the mean of the values."""

    def __init__(self, layers):
        super().__init__()
        self.layers, self.layer = layers, -1

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is functional.scaled_dot_product_attention:
            self.layer += 1
            if self.layer in self.layers:
                args = (torch.zeros_like(args[0]), *args[1:])
        return function(*args, **(kwargs or {}))
