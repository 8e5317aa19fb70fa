"""SmolVLM and Idefics3: tiles through a SigLIP tower, a pixel shuffle and a projection.

The processor fills every tile, and the runner packs them without padding. So the graph has neither the pixel mask nor
the search for blank tiles, which would make its batch size depend on data.
"""

from typing import Any

import torch

from ..encoder import PixelEncoder
from .positions import embed_patches, position_table


class SmolVlm(PixelEncoder):
    weight_pattern = r"(vision_model|connector)\."

    def __init__(self, model: torch.nn.Module, processor: Any) -> None:
        super().__init__(model, processor)
        self.register_buffer("positions", position_table(model.vision_model.embeddings)[-1:])

    def image_size(self) -> tuple[int, int]:
        side = self.processor.max_image_size["longest_edge"]
        return side, side

    def forward(self, tiles: torch.Tensor) -> tuple[torch.Tensor, ...]:
        tower = self.model.vision_model
        patches, ids = embed_patches(tower.embeddings, tiles, self.positions, self.positions)
        states = tower.encoder(inputs_embeds=patches + tower.embeddings.position_embedding(ids)).last_hidden_state
        return (self.model.connector(tower.post_layernorm(states)),)

    def reference(self, pixels: torch.Tensor) -> list[torch.Tensor]:
        # transformers gives a tensor of tiles or a list of images, depending on its version.
        features = torch.cat(list(self.model.get_image_features(pixel_values=pixels[None]).pooler_output))
        return [features.reshape(len(pixels), -1, features.shape[-1])]
