"""CLIP: the tower's tokens, and the projected vector that is comparable with text."""

import torch

from ..encoder import PixelEncoder


class Clip(PixelEncoder):
    weight_pattern = r"(vision_model|visual_projection)\."
    outputs = {"last_hidden_state": {0: "batch"}, "image_embeds": {0: "batch"}}

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model.get_image_features(pixel_values=pixels)
        return result.last_hidden_state, result.pooler_output
