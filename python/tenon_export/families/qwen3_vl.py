"""Qwen3-VL: a learned position table sampled at each patch, and further outputs from inner layers."""

from typing import Any

import torch
from transformers import vision_utils

from ..encoder import Tensors
from .qwen2_vl import TOKENS, Qwen2Vl, rope_tables


class Qwen3Vl(Qwen2Vl):
    inputs = {**Qwen2Vl.inputs, "fast_pos_embed_idx": {1: "total_tokens"}, "fast_pos_embed_weight": {1: "total_tokens"}}

    def __init__(self, model: torch.nn.Module, processor: Any) -> None:
        super().__init__(model, processor)
        count = len(self.tower.deepstack_visual_indexes)
        self.outputs = {**self.outputs, **{f"deepstack_features_{index}": TOKENS for index in range(count)}}

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        patches, angles, offsets, carrier, corners, weights = tensors
        tower, rope = self.tower, rope_tables(angles)
        states = self.embed(patches) + (tower.pos_embed(corners) * weights[..., None]).sum(0)
        mergers = dict(zip(tower.deepstack_visual_indexes, tower.deepstack_merger_list, strict=True))
        deepstack = []
        for index, block in enumerate(tower.blocks):
            states = self.layer(block, states, rope, offsets, carrier)
            if index in mergers:
                deepstack.append(mergers[index](states))
        return tower.merger(states), *deepstack

    def tables(self, grids: torch.Tensor) -> Tensors:
        tower = self.tower
        corners, weights = vision_utils.get_vision_interpolation_indices_and_weights(
            grids, tower.num_grid_per_side, "bilinear", True, tower.spatial_merge_size
        )
        samples = {"fast_pos_embed_idx": corners.T, "fast_pos_embed_weight": weights.T.to(self.model.dtype)}
        return super().tables(grids) | {name: tensor.contiguous() for name, tensor in samples.items()}
