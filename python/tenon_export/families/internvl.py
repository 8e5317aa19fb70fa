"""InternVL: tiles through InternViT, a pixel shuffle and a projector."""

import torch

from ..encoder import PixelEncoder


class InternVl(PixelEncoder):
    weight_pattern = r"(vision_tower|multi_modal_projector)\."
    inputs = {"input": {0: "num_blocks"}}
    outputs = {"output": {0: "image_token_len"}}

    def forward(self, tiles: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = self.model.get_image_features(pixel_values=tiles).pooler_output
        return (features.reshape(-1, self.model.config.text_config.hidden_size),)
