"""Qwen2.5-VL: most layers attend within windows, so the tokens are sorted by window and sorted back at the end."""

import torch
from transformers import vision_utils

from ..encoder import Tensors
from .qwen2_vl import TOKENS, Qwen2Vl, rope_tables


class Qwen25Vl(Qwen2Vl):
    inputs = {
        **Qwen2Vl.inputs,
        "cu_window_seqlens": {0: "window_batch_p1"},
        "window_index": TOKENS,
        "reverse_window_index": TOKENS,
    }

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        patches, angles, offsets, carrier, window_offsets, order, reverse_order = tensors
        tower = self.tower

        def by_window(rows: torch.Tensor, width: int) -> torch.Tensor:
            return rows.reshape(-1, tower.spatial_merge_unit, width)[order].reshape(-1, width)

        states = by_window(self.embed(patches), self.width)
        rope = rope_tables(by_window(angles, self.head_size // 2))
        for index, block in enumerate(tower.blocks):
            segments = offsets if index in tower.fullatt_block_indexes else window_offsets
            states = self.layer(block, states, rope, segments, carrier)
        return (tower.merger(states)[reverse_order],)

    def tables(self, grids: torch.Tensor) -> Tensors:
        tower = self.tower
        order, offsets = vision_utils.get_vision_window_index(
            grids, tower.spatial_merge_size, tower.window_size, tower.patch_size
        )
        windows = {"cu_window_seqlens": offsets, "window_index": order, "reverse_window_index": order.argsort()}
        return super().tables(grids) | windows
