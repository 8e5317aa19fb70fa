"""The benchmark gives every side the same model, and its check tells rounding from a broken kernel."""

import json
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import embed
import run
import weights
from accuracy import compare
from emulation import Fp16Operands, MeanAttention
from export import export_graph
from lean_models import lean
from measure import Settings
from seeding import seeded
from subjects import subject_of
from tenon_cli import Limits
from tenon_export.check import run_in_onnxruntime
from worker import Worker, WorkerError
from workloads import BERT, DINOV2, INTERNVIT, MOBILENET, PRECISIONS, QWEN, RESNET, SIGLIP, VIT, Workload

REQUIRED = PRECISIONS["fp16"].required_cosine
NARROW = {"hidden_size": 48, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 96}


def shrunk(model, item_shape, **config):
    return replace(model, item_shape=item_shape, config={**model.config, **config})


SMALL_QWEN = shrunk(
    QWEN,
    (8, 16),
    depth=3,
    hidden_size=48,
    num_heads=2,
    intermediate_size=100,
    out_hidden_size=32,
    fullatt_block_indexes=[1],
)
SMALL = [
    shrunk(VIT, (3, 48, 48), image_size=48, **NARROW),
    shrunk(SIGLIP, (3, 48, 48), image_size=48, **NARROW),
    shrunk(BERT, (32,), vocab_size=200, **NARROW),
    shrunk(RESNET, (3, 48, 48), embedding_size=16, hidden_sizes=[32, 64], depths=[2, 1]),
    shrunk(DINOV2, (3, 42, 42), image_size=70, **NARROW),
    shrunk(MOBILENET, (3, 64, 64)),
    shrunk(INTERNVIT, (3, 56, 56), image_size=[56, 56], **NARROW),
    SMALL_QWEN,
]


def name_of(model):
    return model.name


def predict(subject, batch):
    return [output.numpy() for output in subject.expected((batch, *subject.model.item_shape))]


@pytest.mark.parametrize("model", SMALL, ids=name_of)
def test_a_stripped_graph_takes_weights_other_than_those_it_was_exported_with(model, tmp_path):
    graph = export_graph(model, tmp_path)
    subject = subject_of(model)
    torch.manual_seed(0)
    for tensor in filter(torch.is_floating_point, subject.module.state_dict().values()):
        tensor *= 0.8 + 0.4 * torch.rand_like(tensor)
    weights.fill(graph, subject.module, model.weighted(tmp_path))
    inputs = subject.inputs((3, *model.item_shape))
    outputs = run_in_onnxruntime(model.weighted(tmp_path), {name: tensor.numpy() for name, tensor in inputs.items()})
    assert compare(outputs, predict(subject, 3)).relative_error < 1e-4


def test_a_graph_refuses_the_weights_of_another_model(tmp_path):
    with pytest.raises(ValueError, match="which the model lacks"):
        weights.fill(export_graph(SMALL[0], tmp_path), seeded(SMALL[1].construct), tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize("gelu_in_epilogue", [False, True])
@pytest.mark.parametrize("model", [model for model in SMALL if model.lean], ids=name_of)
def test_the_lean_peer_computes_what_the_transformers_model_does(model, gelu_in_epilogue):
    subject = subject_of(model)
    inputs = subject.inputs((3, *model.item_shape))
    output = lean(model.lean, subject.module, torch.float32, gelu_in_epilogue)(*inputs.values())
    # The epilogue offers only one of GELU's two forms.
    tolerance = 1e-3 if gelu_in_epilogue else 1e-5
    assert compare([output.numpy()], predict(subject, 3)).relative_error < tolerance


@pytest.mark.parametrize("model", [VIT, BERT], ids=name_of)
def test_at_full_size_the_check_passes_fp16_rounding_and_fails_a_mean_for_attention(model):
    subject = subject_of(model)
    expected = predict(subject, 1)
    assert np.abs(expected[0]).max() > 15 * np.median(np.abs(expected[0]))
    with Fp16Operands() as fp16:
        agreement = compare(predict(subject, 1), expected)
    assert agreement.relative_error > 0 and agreement.reaches(REQUIRED)
    assert min(fp16.peaks) > 0.1
    for broken_layers in (range(12), [11]):
        with MeanAttention(broken_layers):
            assert compare(predict(subject, 1), expected).cosine < REQUIRED


@pytest.mark.parametrize("factor", [1.05, np.nan, np.inf, 0])
def test_the_check_fails_a_wrong_scale_in_any_output(factor):
    ones = np.ones((2, 8), np.float32)
    assert not compare([ones, ones * factor], [ones, ones]).reaches(REQUIRED)


def test_a_worker_that_hangs_is_stopped():
    start = time.monotonic()
    worker = Worker("time.sleep", 600, timeout=1)
    with pytest.raises(WorkerError, match="stopped after 1 s"):
        worker.call("anything")
    assert time.monotonic() - start < 30 and not worker.process.is_alive()


def test_a_worker_that_dies_is_reported():
    with pytest.raises(WorkerError, match="died with status 3"):
        Worker("os._exit", 3, timeout=60).call("anything")


def test_a_failing_workload_does_not_stop_the_next(tmp_path):
    without_graph, sound = (Workload(model, 2, ("cpu",)) for model in (SMALL[0], SMALL[2]))
    export_graph(sound.model, tmp_path)
    settings = Settings("cpu", PRECISIONS["fp32"], tmp_path, tmp_path / "work", threads=1, rounds=2, timeout=100)
    run.run([without_graph, sound], settings, tmp_path / "results.json")
    failed, passed = json.loads((tmp_path / "results.json").read_text())
    assert "vit_b16.onnx" in failed["errors"][0]
    assert passed["errors"] == []
    assert len(passed["tenon"]["times_ms"]) == len(passed["peers"]["onnxruntime"]["times_ms"]) == 2


def test_the_end_to_end_benchmark_checks_and_times_both_sides(tmp_path):
    export_graph(SMALL_QWEN, tmp_path)
    settings = Settings("cpu", PRECISIONS["fp32"], tmp_path, tmp_path / "work", threads=1, rounds=2, timeout=100)
    results = embed.run(Workload(SMALL_QWEN, 1, ("cpu",)), Limits(8, 512, 128), 19, settings, with_scaling=True)
    assert results["errors"] == []
    assert results["embed"]["images"] == 19
    assert [len(times) for times in results["embed"]["seconds"].values()] == [2, 2, 2]
    assert [len(times) for times in results["range"]["times_ms"].values()] == [2, 2]
    assert list(results["working_bytes"]) == [32, 128, 512]
