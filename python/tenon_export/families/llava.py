"""LLaVA: chosen layers of a CLIP or SigLIP tower, through a projector."""

import torch

from ..encoder import PixelEncoder


class Llava(PixelEncoder):
    weight_pattern = r"(vision_tower|multi_modal_projector)\."

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # get_image_features returns a list of images, which would freeze the batch size.
        config = self.model.config
        states = self.model.vision_tower(pixels, output_hidden_states=True).hidden_states
        layers = config.vision_feature_layer
        features = states[layers] if isinstance(layers, int) else torch.cat([states[layer] for layer in layers], -1)
        if config.vision_feature_select_strategy == "default":
            features = features[:, 1:]
        return (self.model.multi_modal_projector(features),)

    def reference(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        return [torch.stack(list(self.model.get_image_features(pixel_values=pixels).pooler_output))]
