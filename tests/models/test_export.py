"""The exporter reads what it needs from any layout of checkpoint, and writes nothing that its check hasn't passed."""

import json
import os
import subprocess
import sys

import onnx
import pytest
import safetensors.torch
import torch
import transformers as hf

from tenon_cli import ROOT
from tenon_export import ExportError, export
from tenon_export.families import FAMILIES, Llava, Qwen25Vl
from visual_checkpoints import tower, write_checkpoint

FILES = ["config.json", "model.onnx", "model.onnx.data", "preprocessor_config.json"]


def weights_of(checkpoint, folder):
    export(checkpoint, folder)
    return (folder / "model.onnx.data").read_bytes()


def test_the_command_writes_a_qwen_folder_whose_tables_are_inputs(tmp_path):
    write_checkpoint("qwen2_5_vl", tmp_path / "checkpoint")
    command = [sys.executable, "-m", "tenon_export", tmp_path / "checkpoint", tmp_path / "new/onnx"]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": str(ROOT / "python")}, check=True, timeout=300)
    assert sorted(path.name for path in (tmp_path / "new/onnx").iterdir()) == FILES
    graph = onnx.load(tmp_path / "new/onnx/model.onnx").graph
    assert {value.name for value in graph.input} == set(
        "input rotary_pos_emb cu_seqlens max_seqlen_carrier cu_window_seqlens window_index reverse_window_index".split()
    )
    segments = [node.input[3] for node in graph.node if node.op_type == "ViTAttentionPlugin"]
    assert segments == ["cu_window_seqlens", "cu_seqlens", "cu_window_seqlens"]
    config = json.loads((tmp_path / "new/onnx/config.json").read_text())
    assert config["text_config"]["num_hidden_layers"] == 1


def test_the_shards_of_the_language_model_are_not_read(tmp_path):
    write_checkpoint("llava", tmp_path / "whole")
    write_checkpoint("llava", tmp_path / "shards", max_shard_size="5KB")
    places = json.loads((tmp_path / "shards/model.safetensors.index.json").read_text())["weight_map"]
    needed = {shard for key, shard in places.items() if "vision" in key or "projector" in key}
    others = set(places.values()) - needed
    assert others
    for shard in others:
        (tmp_path / "shards" / shard).unlink()
    assert weights_of(tmp_path / "shards", tmp_path / "a") == weights_of(tmp_path / "whole", tmp_path / "b")


def test_a_checkpoint_in_pytorchs_own_format_gives_the_same_weights(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    write_checkpoint("clip", checkpoint)
    expected = weights_of(checkpoint, tmp_path / "a")
    torch.save(safetensors.torch.load_file(checkpoint / "model.safetensors"), checkpoint / "pytorch_model.bin")
    (checkpoint / "model.safetensors").unlink()
    assert weights_of(checkpoint, tmp_path / "b") == expected


@pytest.mark.parametrize(
    ("model", "options", "outputs"),
    [
        (hf.CLIPVisionModel, {}, ["last_hidden_state", "pooler_output"]),
        (hf.SiglipVisionModel, {}, ["last_hidden_state", "pooler_output"]),
        (hf.SiglipVisionModel, {"vision_use_head": False}, ["last_hidden_state"]),
    ],
)
def test_a_tower_that_is_published_alone_exports(model, options, outputs, tmp_path):
    model(model.config_class(**tower(224, 32, **options))).save_pretrained(tmp_path)
    hf.CLIPImageProcessor().save_pretrained(tmp_path)
    export(tmp_path, tmp_path / "onnx")
    assert [value.name for value in onnx.load(tmp_path / "onnx/model.onnx").graph.output] == outputs


def test_a_missing_weight_is_named(tmp_path):
    write_checkpoint("gemma3", tmp_path)
    tensors = safetensors.torch.load_file(tmp_path / "model.safetensors")
    kept = {key: tensor for key, tensor in tensors.items() if "mm_soft_emb_norm" not in key}
    safetensors.torch.save_file(kept, tmp_path / "model.safetensors")
    with pytest.raises(ExportError, match="lacks 1 of .*mm_soft_emb_norm"):
        export(tmp_path, tmp_path / "onnx")


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("config.json", '{"model_type": "bert"}', "model_type 'bert'; the exporter knows qwen2_vl"),
        ("config.json", "{", "config.json is not JSON"),
        ("model.safetensors", "cut short", "model.safetensors is damaged"),
    ],
)
def test_a_bad_file_is_named(file, content, message, tmp_path):
    write_checkpoint("vit", tmp_path)
    (tmp_path / file).write_text(content)
    with pytest.raises(ExportError, match=message):
        export(tmp_path, tmp_path / "onnx")


def test_the_checkpoint_is_not_overwritten(tmp_path):
    with pytest.raises(ExportError, match="is the checkpoint itself"):
        export(tmp_path, tmp_path)


class WithoutWindows(Qwen25Vl):
    def tables(self, grids):
        tables = super().tables(grids)
        return tables | {"cu_window_seqlens": tables["cu_seqlens"].clone()}


class FrozenBatch(Llava):
    def forward(self, pixels):
        return tuple(self.reference(pixels))


@pytest.mark.parametrize(("name", "broken"), [("qwen2_5_vl", WithoutWindows), ("llava", FrozenBatch)])
def test_a_wrong_export_is_refused_and_leaves_the_previous_one(name, broken, tmp_path, monkeypatch):
    write_checkpoint(name, tmp_path)
    export(tmp_path, tmp_path / "onnx")
    before = {path.name: path.read_bytes() for path in (tmp_path / "onnx").iterdir()}
    monkeypatch.setitem(FAMILIES, name, broken)
    with pytest.raises(ExportError, match="second shape|but transformers gives"):
        export(tmp_path, tmp_path / "onnx")
    assert {path.name: path.read_bytes() for path in (tmp_path / "onnx").iterdir()} == before
