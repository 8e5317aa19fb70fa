"""The tables of what is measured: models, workloads and precisions."""

import importlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from signatures import ANY_TEXT, BATCH, TEXT_INPUTS, Signature
from tenon_cli import ROOT

GRAPHS = ROOT / "build/bench/graphs"


@dataclass(frozen=True)
class Model:
    name: str
    constructor: str
    signature: Signature
    item_shape: tuple[int, ...]
    # The family in lean_models.py that gives the GPU peer.
    lean: str = ""
    # Differences from the transformers defaults, and the constructor's other arguments.
    config: Mapping[str, Any] = field(default_factory=dict)
    arguments: Mapping[str, Any] = field(default_factory=dict)

    def construct(self) -> Any:
        module, _, name = self.constructor.rpartition(".")
        constructor = getattr(importlib.import_module(module), name)
        if module.startswith("transformers"):
            return constructor(constructor.config_class(**self.config), **self.arguments)
        return constructor(**self.arguments)

    def graph(self, graphs: Path) -> Path:
        return graphs / f"{self.name}.onnx"

    def weighted(self, work: Path) -> Path:
        return work / self.name / "model.onnx"


class PackedModel(Model):
    """Qwen2.5-VL, which takes the patches of all images as one sequence. An item's shape is its grid of patches."""


@dataclass(frozen=True)
class Workload:
    model: Model
    batch: int
    devices: tuple[str, ...]
    # Where these are empty, the batch size and the model's item shape stand in.
    label: str = ""
    item_shape: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.model.name}_{self.label or f'b{self.batch}'}"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.batch, *(self.item_shape or self.model.item_shape))

    def reference(self, work: Path) -> Path:
        """The file of inputs and expected outputs, by name."""
        return work / self.model.name / f"{self.name}.npz"

    def load_reference(self, work: Path) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
        signature = self.model.signature
        with np.load(self.reference(work)) as arrays:
            return {name: arrays[name] for name in signature.inputs}, [arrays[name] for name in signature.outputs]


@dataclass(frozen=True)
class Precision:
    flags: tuple[str, ...]
    torch_type: str
    required_cosine: float


PRECISIONS = {
    "fp32": Precision((), "float32", 0.9999),
    "fp16": Precision(("--fp16",), "float16", 0.9999),
    "bf16": Precision(("--bf16",), "bfloat16", 0.999),
}

ENCODER = Signature(["pixel_values"], ["last_hidden_state"], BATCH)
TEXT_ENCODER = Signature(TEXT_INPUTS, ["last_hidden_state"], ANY_TEXT)
CLASSIFIER = Signature(["pixel_values"], ["logits"], BATCH)
IMAGE = (3, 224, 224)
NO_POOLER = {"add_pooling_layer": False}
SMALL = {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518, "patch_size": 14}
SO400M = {
    "hidden_size": 1152,
    "num_hidden_layers": 27,
    "num_attention_heads": 16,
    "intermediate_size": 4304,
    "image_size": 384,
    "patch_size": 14,
    "vision_use_head": False,
}
QWEN_INPUTS = "input rotary_pos_emb cu_seqlens max_seqlen_carrier cu_window_seqlens window_index reverse_window_index"
QWEN_3B = {"hidden_size": 1280, "intermediate_size": 3420, "out_hidden_size": 2048}

VIT = Model("vit_b16", "transformers.ViTModel", ENCODER, IMAGE, "vit", arguments=NO_POOLER)
BERT = Model("bert_base", "transformers.BertModel", TEXT_ENCODER, (128,), "bert", arguments=NO_POOLER)
RESNET = Model(
    "resnet50", "transformers.ResNetForImageClassification", CLASSIFIER, IMAGE, "resnet", {"num_labels": 1000}
)
SIGLIP = Model("siglip_so400m", "transformers.SiglipVisionModel", ENCODER, (3, 384, 384), "siglip", SO400M)
INTERNVIT = Model(
    "internvit_300m", "transformers.InternVLVisionModel", ENCODER, (3, 448, 448), "internvit", {"attention_bias": True}
)
QWEN = PackedModel(
    "qwen25vl",
    "transformers.models.qwen2_5_vl.modeling_qwen2_5_vl.Qwen2_5_VisionTransformerPretrainedModel",
    Signature(QWEN_INPUTS.split(), ["output"], {}),
    (32, 32),
    "qwen",
    QWEN_3B,
)
DINOV2 = Model("dinov2_small", "transformers.Dinov2Model", ENCODER, IMAGE, config=SMALL)
MOBILENET = Model("mobilenet_v3", "torchvision.models.mobilenet_v3_large", Signature(["x"], ["logits"], BATCH), IMAGE)

# A workload runs by default on the devices it lists.
WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload(VIT, 1, ("cuda", "cpu")),
        Workload(BERT, 1, ("cuda", "cpu")),
        Workload(RESNET, 1, ("cuda", "cpu")),
        Workload(SIGLIP, 1, ("cuda",)),
        Workload(INTERNVIT, 1, ("cuda",)),
        Workload(QWEN, 1, ("cuda",), "256"),
        Workload(QWEN, 2, ("cuda",), "2x512", (32, 64)),
        Workload(VIT, 32, ("cuda",)),
        Workload(SIGLIP, 8, ("cuda",)),
        Workload(RESNET, 32, ("cuda",)),
        Workload(DINOV2, 1, ("cpu",)),
        Workload(MOBILENET, 1, ("cpu",)),
    ]
}
MODELS = {workload.model.name: workload.model for workload in WORKLOADS.values()}
