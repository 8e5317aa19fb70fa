"""Writes the test images, and for a case its ONNX folder with transformers' results for those images."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch
import transformers as hf
from PIL import Image
from sklearn.datasets import load_sample_images

from tenon_export import export
from visual_cases import TWO_TILES
from visual_checkpoints import write_checkpoint
from visual_edge_llm import write_edge_llm_folder
from visual_reference import reference
from visual_smolvlm import write_masked_folder


def write_images(folder):
    """From scikit-learn's two photographs (by danielbuechele and vultilion on Flickr, CC BY 2.0)."""
    temple, flower = (Image.fromarray(pixels) for pixels in load_sample_images().images)
    temple.rotate(90, expand=True).crop((10, 5, 393, 630)).save(folder / "portrait.jpg", quality=90)
    flower.crop((20, 60, 611, 370)).save(folder / "landscape.png")
    temple.resize((23, 17)).save(folder / "tiny.png")
    temple.resize((896, 448)).save(folder / TWO_TILES, quality=90)
    huge = flower.resize((6007, 4001))
    # Fine detail, which aliases unless the resize filters it.
    for step in range(6):
        huge.paste(temple, (900 * step + 200, 650 * step + 100))
    huge.save(folder / "huge.jpg")


def write_expected(case, model, processor):
    if model.config.model_type == "phi4_multimodal":
        # The SDPA path attends causally when nothing is padded.
        model.set_attn_implementation("eager")
    names = [output.name for output in onnx.load(case.folder / "model.onnx", load_external_data=False).graph.output]
    arrays = {}
    for path in case.image_paths:
        with Image.open(path) as image:
            grid, outputs = reference(model, processor, image.convert("RGB"), case.limits)
        arrays[f"{path.stem}/grid"] = np.array(grid)
        arrays |= {f"{path.stem}/{name}": output for name, output in zip(names, outputs, strict=True)}
    np.savez(case.folder / "expected.npz", outputs=names, **arrays)


def write_case(case):
    if case.pretrained:
        export(case.checkpoint, case.folder)
        model = hf.AutoModel.from_pretrained(case.checkpoint, dtype=torch.float32)
        processor = hf.AutoImageProcessor.from_pretrained(case.checkpoint)
    else:
        with tempfile.TemporaryDirectory() as checkpoint:
            model, processor = write_checkpoint(case.checkpoint, checkpoint)
            if case.generation:
                write_edge_llm_folder(checkpoint, case.generation, case.folder)
            elif case.name == "smolvlm_masked":
                write_masked_folder(checkpoint, case.folder)
            else:
                export(Path(checkpoint), case.folder)
    write_expected(case, model.base_model, processor)
