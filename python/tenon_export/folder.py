"""Writes the ONNX folder: the graph, its weights and the two configuration files."""

import json
import tempfile
from pathlib import Path
from typing import Any

import onnx

from . import graph
from .check import check
from .checkpoint import Checkpoint
from .encoder import Encoder
from .errors import ExportError


def write_folder(model: onnx.ModelProto, encoder: Encoder, config: Any, folder: Path) -> None:
    graph.save(model, encoder, folder / "model.onnx")
    settings = json.loads(config.to_json_string(use_diff=False))
    encoder.amend_config(settings)
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")
    encoder.processor.to_json_file(folder / "preprocessor_config.json")
    encoder.write_extras(folder)


def export(name: str | Path, folder: Path, revision: str | None = None) -> float:
    """Exports a hub model or a checkpoint folder in FP32, and returns the relative error that the check found.

    Nothing in `folder` changes unless the check passes.
    """
    if folder.resolve() == Path(name).resolve():
        raise ExportError(f"{folder} is the checkpoint itself, whose configuration would be overwritten")
    checkpoint = Checkpoint(str(name), revision)
    folder.mkdir(parents=True, exist_ok=True)
    encoder = checkpoint.load()
    model = graph.trace(encoder)
    if missing := sorted(checkpoint.missing & {weight.name for weight in model.graph.initializer}):
        raise ExportError(f"'{name}' lacks {len(missing)} of the encoder's weights, such as '{missing[0]}'")
    with tempfile.TemporaryDirectory(dir=folder) as temporary:
        staging = Path(temporary)
        write_folder(model, encoder, checkpoint.config, staging)
        error = check(staging / "model.onnx", encoder)
        for file in list(staging.iterdir()):
            file.replace(folder / file.name)
    return error
