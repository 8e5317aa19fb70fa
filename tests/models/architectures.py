"""Small seeded configurations of real architectures, exported in the layout of ONNX's own test cases.

`PYTHONPATH=bench python tests/models/architectures.py DIR` writes them all into DIR.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import transformers as hf

from onnx_export import Positional, export
from seeding import TOKEN_IDS, seeded, seeded_inputs
from signatures import ANY_IMAGE, ANY_TEXT, POOLED, TEXT_INPUTS, Signature

RESIZING = Signature(["pixel_values"], POOLED, ANY_IMAGE, {"interpolate_pos_encoding": True})
ANY_SIZE = Signature(["pixel_values"], POOLED, ANY_IMAGE)
IMAGE_SHAPES = [(1, 3, 32, 32), (3, 3, 48, 80), (2, 3, 104, 88)]


def encoder(width, heads, **others):
    return dict(hidden_size=width, num_attention_heads=heads, num_hidden_layers=2, **others)


def vision(width, heads, **others):
    return encoder(width, heads, image_size=32, patch_size=8, **others)


@dataclass(frozen=True)
class Family:
    construct: Callable
    signature: Signature
    shapes: list
    # Differs from every tested shape, so that a size frozen by the exporter shows.
    example: tuple = (2, 3, 40, 56)


FAMILIES = {
    "vit": Family(lambda: hf.ViTModel(hf.ViTConfig(**vision(128, 2, intermediate_size=256))), RESIZING, IMAGE_SHAPES),
    "dinov2": Family(lambda: hf.Dinov2Model(hf.Dinov2Config(**vision(96, 3, mlp_ratio=2))), ANY_SIZE, IMAGE_SHAPES),
    "siglip": Family(
        lambda: hf.SiglipVisionModel(hf.SiglipVisionConfig(**vision(144, 2, intermediate_size=216))),
        RESIZING,
        IMAGE_SHAPES,
    ),
    "clip": Family(
        lambda: hf.CLIPVisionModel(hf.CLIPVisionConfig(**vision(80, 2, intermediate_size=160))), RESIZING, IMAGE_SHAPES
    ),
    "bert": Family(
        lambda: hf.BertModel(
            hf.BertConfig(**encoder(64, 4, intermediate_size=128, vocab_size=TOKEN_IDS, max_position_embeddings=160))
        ),
        Signature(TEXT_INPUTS, POOLED, ANY_TEXT),
        [(1, 7), (3, 33), (2, 150)],
        example=(2, 12),
    ),
    "resnet": Family(
        lambda: hf.ResNetForImageClassification(
            hf.ResNetConfig(embedding_size=16, hidden_sizes=[32, 64], depths=[2, 1], num_labels=10)
        ),
        Signature(["pixel_values"], ["logits"], ANY_IMAGE),
        [(1, 3, 32, 32), (3, 3, 48, 80), (2, 3, 75, 61)],
    ),
}

EXPORTERS = {"tracing": {"opset": 17}, "tracing14": {"opset": 14}, "dynamo": {"dynamo": True, "opset": None}}
CASES = [f"{family}_{exporter}" for family in FAMILIES for exporter in ("tracing", "dynamo")] + ["clip_tracing14"]


def family_of(case):
    family = FAMILIES[case.split("_")[0]]
    if case == "siglip_tracing":
        # Tracing freezes the token count in the pooling head, so only the grid's proportions can change.
        return replace(family, shapes=[(1, 3, 48, 48), (3, 3, 32, 72), (2, 3, 96, 24)], example=(2, 3, 72, 32))
    return family


def write_case(case, folder):
    """Writes model.onnx, and a test_data_set_K with PyTorch's outputs for each shape."""
    family = family_of(case)
    signature = family.signature
    model = Positional(seeded(family.construct), signature)
    export(model, seeded_inputs(signature, family.example), folder / "model.onnx", **EXPORTERS[case.split("_")[1]])
    for index, shape in enumerate(family.shapes):
        inputs = seeded_inputs(signature, shape)
        outputs = dict(zip(signature.outputs, model.predict(inputs), strict=True))
        data = folder / f"test_data_set_{index}"
        data.mkdir(exist_ok=True)
        for kind, tensors in (("input", inputs), ("output", outputs)):
            for position, (name, tensor) in enumerate(tensors.items()):
                onnx.save_tensor(onnx.numpy_helper.from_array(tensor.numpy(), name), data / f"{kind}_{position}.pb")


def read_data_sets(folder):
    """Yields the inputs by name and the list of expected outputs, for each shape."""

    def read(data, kind):
        tensors = map(onnx.load_tensor, sorted(data.glob(f"{kind}_*.pb")))
        return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors}

    for data in sorted(folder.glob("test_data_set_*")):
        yield read(data, "input"), list(read(data, "output").values())


if __name__ == "__main__":
    for case in CASES:
        write_case(case, Path(sys.argv[1]) / case)
