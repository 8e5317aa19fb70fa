"""Phi-4-MM: tiles through a SigLIP tower, average pooling and a projector. The runner adds the separators.

The processor pads an image to whole tiles, and the model hides that padding from attention. So the graph takes the
mask, which TensorRT Edge-LLM's export doesn't.
"""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from ..encoder import Encoder, Probe, noise
from .positions import embed_patches, position_table

MASKED_SCORE = -2e4


class Phi4Multimodal(Encoder):
    weight_pattern = r"image_embed\."
    # The SDPA path of transformers attends causally when nothing is padded.
    attention = "eager"
    inputs = {"input": {0: "num_blocks"}, "patch_attention_mask": {0: "num_blocks"}}
    outputs = {"output": {0: "image_token_len"}}

    def __init__(self, model: torch.nn.Module, processor: Any) -> None:
        super().__init__(model, processor)
        self.register_buffer("positions", position_table(self.vision.img_processor.embeddings))

    @property
    def vision(self) -> torch.nn.Module:
        return self.model.embed_tokens_extend.image_embed

    def project(self, features: torch.Tensor) -> torch.Tensor:
        hidden = self.vision.img_projection_up(features.reshape(-1, self.vision.image_dim_out))
        return self.vision.img_projection_down(torch.nn.functional.gelu(hidden))

    def forward(self, tiles: torch.Tensor, mask: torch.Tensor | None = None) -> tuple[torch.Tensor, ...]:
        vision, tower = self.vision, self.vision.img_processor
        if mask is None:
            patches, ids = embed_patches(tower.embeddings, tiles, self.positions[-1:], self.positions[-1:])
            bias = None
        else:
            rows, columns = (self.positions[line.long().sum(1)] for line in (mask[:, :, 0], mask[:, 0, :]))
            patches, ids = embed_patches(tower.embeddings, tiles, rows, columns)
            ids = ids * mask.flatten(1).long()
            bias = (~mask).flatten(1)[:, None, None, :].to(patches.dtype) * MASKED_SCORE
        states = patches + tower.embeddings.position_embedding(ids)
        layers = tower.encoder.layers
        for layer in layers[: vision.layer_idx % (len(layers) + 1)]:
            states = layer(states, bias)
        side = tower.embeddings.num_patches_per_side
        grid = states.reshape(-1, side, side, vision.image_dim_out).permute(0, 3, 1, 2)
        if side % 2:
            grid = vision.img_processor_padding(grid)
        return (self.project(vision.image_token_compression(grid).permute(0, 2, 3, 1)),)

    def probe(self, second: bool) -> Probe:
        size, side = self.model.config.vision_config.crop_size, self.positions.shape[1]
        tiles = noise(3 if second else 2, 3, size, size).to(self.model.dtype)
        mask = torch.ones(len(tiles), side, side, dtype=torch.bool)
        mask[1, side // (3 if second else 2) :] = mask[-1, :, side - 3 :] = False
        return Probe(
            {"input": tiles, "patch_attention_mask": mask},
            lambda: [self.project(self.vision.get_img_features(tiles, mask))],
        )

    def amend_config(self, config: dict[str, Any]) -> None:
        config["model_type"] = config["vision_config"]["model_type"] = "phi4mm"
        config["embd_layer"] = {"image_embd_layer": {"crop_size": config["vision_config"]["crop_size"]}}

    def write_extras(self, folder: Path) -> None:
        vision = self.vision
        separators = {"glb_GN": vision.global_img_feature_extensor, "sub_GN": vision.sub_img_feature_extensor}
        projected = {name: self.project(vector)[0].half() for name, vector in separators.items()}
        safetensors.torch.save_file(projected, folder / "phi4mm_gn_proj.safetensors")
