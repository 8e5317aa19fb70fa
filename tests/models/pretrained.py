"""Published models with their trained weights, their cached ONNX exports, and real inputs for them."""

from dataclasses import dataclass

import transformers as hf
from PIL import Image
from sklearn.datasets import load_sample_images

from onnx_export import Positional, export
from signatures import ANY_IMAGE, ANY_TEXT, POOLED, TEXT_INPUTS, Signature
from tenon_cli import ROOT

CACHE = ROOT / "build/models"
# Batch, height, width.
IMAGE_SIZES = [(1, 224, 224), (2, 224, 336), (3, 112, 160)]
# Jane Austen, Pride and Prejudice; Herman Melville, Moby-Dick; Charles Dickens, A Tale of Two Cities.
AUSTEN = (
    "It is a truth universally acknowledged, that a single man in possession of a good fortune, must be in want of "
    "a wife."
)
MELVILLE = "Call me Ishmael."
DICKENS = (
    "It was the best of times, it was the worst of times, it was the age of wisdom, it was the age of foolishness, "
    "it was the epoch of belief, it was the epoch of incredulity, it was the season of Light, it was the season of "
    "Darkness, it was the spring of hope, it was the winter of despair."
)
TEXTS = [[MELVILLE], [AUSTEN, MELVILLE], [(DICKENS, AUSTEN), (MELVILLE, AUSTEN), (AUSTEN, DICKENS)]]


def photograph_batches(name):
    """scikit-learn's two photographs (by danielbuechele and vultilion on Flickr, CC BY 2.0), and a mirror image."""
    processor = hf.AutoImageProcessor.from_pretrained(name)
    photographs = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    photographs.append(photographs[0].transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    return [
        processor(
            [photograph.resize((width, height), Image.Resampling.BICUBIC) for photograph in photographs[:batch]],
            do_resize=False,
            do_center_crop=False,
            return_tensors="pt",
        )
        for batch, height, width in IMAGE_SIZES
    ]


def text_batches(name):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    return [tokenizer(texts, padding=True, return_token_type_ids=True, return_tensors="pt") for texts in TEXTS]


@dataclass(frozen=True)
class Pretrained:
    name: str
    loader: type
    signature: Signature

    def load(self):
        return Positional(self.loader.from_pretrained(self.name), self.signature)

    def batches(self):
        return (photograph_batches if "pixel_values" in self.signature.inputs else text_batches)(self.name)

    def exported(self, model):
        path = CACHE / self.name / "model.onnx"
        if not path.exists():
            export(model, self.batches()[1], path)
        return path


MODELS = [
    Pretrained(
        "google/vit-base-patch16-224",
        hf.ViTForImageClassification,
        Signature(["pixel_values"], ["logits"], ANY_IMAGE, {"interpolate_pos_encoding": True}),
    ),
    Pretrained("facebook/dinov2-small", hf.Dinov2Model, Signature(["pixel_values"], POOLED, ANY_IMAGE)),
    Pretrained(
        "microsoft/resnet-50", hf.ResNetForImageClassification, Signature(["pixel_values"], ["logits"], ANY_IMAGE)
    ),
    Pretrained("google-bert/bert-base-uncased", hf.BertModel, Signature(TEXT_INPUTS, POOLED, ANY_TEXT)),
]
