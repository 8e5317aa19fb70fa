"""Qwen2-VL, and what its successors share: the patches of all images packed into one sequence.

transformers derives rope angles and segments from the grid in Python, which a trace would freeze. Here they are inputs.
"""

from typing import Any

import torch
from transformers import vision_utils

from ..attention import SegmentAttention
from ..encoder import Encoder, Interface, Probe, Tensors, noise

PATCHES = {0: "total_tokens"}
TOKENS = {0: "image_token_len"}
ROPE_THETA = 10000.0
# Frames, and patches down and across. They leave partial windows at the edges.
TRACED_GRIDS = [[1, 4, 10], [1, 6, 4]]
CHECKED_GRIDS = [[1, 18, 10], [1, 2, 2], [1, 6, 20]]

Rope = tuple[torch.Tensor, torch.Tensor]


def rope_tables(angles: torch.Tensor) -> Rope:
    doubled = torch.cat((angles, angles), -1)[:, None]
    return doubled.cos(), doubled.sin()


class Qwen2Vl(Encoder):
    weight_pattern = r"visual\."
    inputs: Interface = {
        "input": PATCHES,
        "rotary_pos_emb": PATCHES,
        "cu_seqlens": {0: "batch_p1"},
        "max_seqlen_carrier": {0: "max_seqlen"},
    }
    outputs: Interface = {"output": TOKENS}

    def __init__(self, model: torch.nn.Module, processor: Any) -> None:
        super().__init__(model, processor)
        attention = self.tower.blocks[0].attn
        self.heads, self.width = attention.num_heads, attention.qkv.in_features
        self.head_size = self.width // self.heads
        self.patch_values = self.tower.patch_embed.proj.weight[0].numel()

    @property
    def tower(self) -> torch.nn.Module:
        """The model is the whole vision-language model, or its tower alone."""
        return getattr(self.model, "visual", self.model)

    def embed(self, patches: torch.Tensor) -> torch.Tensor:
        # The convolution's kernel covers a whole patch, so it is a matrix product.
        convolution = self.tower.patch_embed.proj
        weight = convolution.weight.reshape(self.width, self.patch_values)
        return torch.nn.functional.linear(patches, weight, convolution.bias)

    def rotate(self, heads: torch.Tensor, rope: Rope) -> torch.Tensor:
        wide, half = heads.float(), self.head_size // 2
        return (wide * rope[0] + torch.cat((-wide[..., half:], wide[..., :half]), -1) * rope[1]).to(heads.dtype)

    def layer(
        self, block: torch.nn.Module, states: torch.Tensor, rope: Rope, offsets: torch.Tensor, carrier: torch.Tensor
    ) -> torch.Tensor:
        query, key, value = block.attn.qkv(block.norm1(states)).reshape(-1, 3, self.heads, self.head_size).unbind(1)
        attended = SegmentAttention.apply(
            self.heads, self.head_size, self.rotate(query, rope), self.rotate(key, rope), value, offsets, carrier
        )
        states = states + block.attn.proj(attended.reshape(-1, self.width))
        return states + block.mlp(block.norm2(states))

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        patches, angles, offsets, carrier = tensors
        states, rope = self.embed(patches), rope_tables(angles)
        for block in self.tower.blocks:
            states = self.layer(block, states, rope, offsets, carrier)
        return (self.tower.merger(states),)

    def tables(self, grids: torch.Tensor) -> Tensors:
        """Every input but the patches."""
        quarter = self.head_size // 4
        positions = vision_utils.get_vision_position_ids(grids, self.tower.spatial_merge_size)
        offsets = vision_utils.get_vision_cu_seqlens(grids)
        return {
            "rotary_pos_emb": (positions[..., None] * ROPE_THETA ** (-torch.arange(quarter) / quarter)).flatten(1),
            "cu_seqlens": offsets,
            "max_seqlen_carrier": torch.zeros(int(offsets.diff().max()), dtype=torch.int32),
        }

    def reference(self, patches: torch.Tensor, grids: torch.Tensor) -> list[torch.Tensor]:
        result = self.tower(patches, grid_thw=grids)
        return [result.pooler_output, *result.get("deepstack_features", [])]

    def probe(self, second: bool) -> Probe:
        grids = torch.tensor(CHECKED_GRIDS if second else TRACED_GRIDS)
        patches = noise(int(grids.prod(1).sum()), self.patch_values).to(self.model.dtype)
        return Probe({"input": patches, **self.tables(grids)}, lambda: self.reference(patches, grids))
