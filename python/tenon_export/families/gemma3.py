"""Gemma 3: a SigLIP tower, average pooling and a projection."""

import torch

from ..encoder import PixelEncoder


class Gemma3(PixelEncoder):
    weight_pattern = r"(vision_tower|multi_modal_projector)\."

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (self.model.get_image_features(pixel_values=pixels).pooler_output,)
