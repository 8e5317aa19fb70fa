"""Writes SmolVLM in the form of its published ONNX files, which take a pixel mask and drop blank tiles.

So the tower's batch size depends on data, and its position ids are computed at run time.
"""

import torch

from tenon_export import graph
from tenon_export.checkpoint import Checkpoint
from tenon_export.encoder import Probe, noise
from tenon_export.families.smolvlm import SmolVlm
from tenon_export.folder import write_folder

AXES = {0: "batch_size", 1: "num_images"}


class MaskedSmolVlm(SmolVlm):
    inputs = {"pixel_values": AXES, "pixel_attention_mask": AXES}
    outputs = {"image_features": {0: "tiles"}}

    def forward(self, pixels, mask):
        pixels, mask, patch = pixels.flatten(0, 1), mask.flatten(0, 1), self.model.config.vision_config.patch_size
        side = self.image_size()[0] // patch
        real = (pixels != 0).sum((1, 2, 3)) > 0
        patch_mask = mask[real].reshape(-1, side, patch, side, patch).sum((2, 4)) > 0
        tower = self.model.vision_model(pixel_values=pixels[real], patch_attention_mask=patch_mask)
        return (self.model.connector(tower.last_hidden_state),)

    def probe(self, second):
        pixels = noise(2, 3, 3, *self.image_size())
        mask = torch.ones_like(pixels[:, :, 0], dtype=torch.bool)
        # With nothing masked, transformers would leave the mask out of the trace.
        mask[0, 0, 64:] = False
        return Probe({"pixel_values": pixels, "pixel_attention_mask": mask}, None)


def write_masked_folder(checkpoint_folder, folder):
    checkpoint = Checkpoint(str(checkpoint_folder))
    loaded = checkpoint.load()
    encoder = MaskedSmolVlm(loaded.model, loaded.processor)
    # The tracer takes the position ids for floats, which Gather refuses.
    encoder.model.vision_model.embeddings.position_embedding.register_forward_pre_hook(lambda _, ids: ids[0].int())
    write_folder(graph.trace(encoder), encoder, checkpoint.config, folder)
