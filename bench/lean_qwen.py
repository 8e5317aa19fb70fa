"""PyTorch's best case for Qwen2.5-VL: one product for the gate and its value, and attention as a plain batch.

It takes the exported graph's inputs, but only those whose images are of one size and whose windows are all whole.
"""

import torch
from torch import nn
from torch.nn import functional

from lean_parts import ROW_MULTIPLE, linear


def _rms_norm(source: nn.Module) -> nn.Module:
    norm = nn.RMSNorm(len(source.weight), source.variance_epsilon)
    norm.weight = source.weight
    return norm


class Block(nn.Module):
    def __init__(self, source: nn.Module) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm = _rms_norm(source.norm1), _rms_norm(source.norm2)
        self.qkv, self.output, self.heads = source.attn.qkv, source.attn.proj, source.attn.num_heads
        mlp = source.mlp
        padding, halves = -mlp.down_proj.in_features % ROW_MULTIPLE, (mlp.gate_proj, mlp.up_proj)
        self.up = linear(
            torch.cat([functional.pad(half.weight, (0, 0, 0, padding)) for half in halves]),
            torch.cat([functional.pad(half.bias, (0, padding)) for half in halves]),
        )
        self.down = linear(functional.pad(mlp.down_proj.weight, (0, padding)), mlp.down_proj.bias)

    def forward(self, x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor, segments: int) -> torch.Tensor:
        def rotate(heads: torch.Tensor) -> torch.Tensor:
            low, high = heads.float().chunk(2, -1)
            return (heads.float() * cos + torch.cat((-high, low), -1) * sin).to(heads.dtype)

        query, key, value = self.qkv(self.attention_norm(x)).view(len(x), 3, self.heads, -1).unbind(1)
        parts = (part.unflatten(0, (segments, -1)).transpose(1, 2) for part in (rotate(query), rotate(key), value))
        x = x + self.output(functional.scaled_dot_product_attention(*parts).transpose(1, 2).reshape(x.shape))
        gate, value = self.up(self.mlp_norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * value)


class QwenEncoder(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.embed = nn.Parameter(model.patch_embed.proj.weight.flatten(1))
        self.blocks = nn.ModuleList(map(Block, model.blocks))
        self.norm, self.merger = _rms_norm(model.merger.ln_q), model.merger.mlp
        self.whole_image_layers = tuple(model.fullatt_block_indexes)

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        patches, angles, offsets, _, window_offsets, order, reverse_order = inputs

        def by_window(rows: torch.Tensor) -> torch.Tensor:
            return rows.unflatten(0, (len(order), -1))[order].flatten(0, 1)

        x = functional.linear(by_window(patches).to(self.embed.dtype), self.embed)
        angles = by_window(angles).repeat(1, 2)[:, None]
        cos, sin = angles.cos(), angles.sin()
        for index, block in enumerate(self.blocks):
            x = block(x, cos, sin, len(offsets if index in self.whole_image_layers else window_offsets) - 1)
        return self.merger(self.norm(x).view(len(order), -1))[reverse_order].float()
