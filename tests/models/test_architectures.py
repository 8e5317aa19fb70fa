"""Small seeded ViT, DINOv2, SigLIP, CLIP, BERT and ResNet models match PyTorch, as either exporter writes them."""

import functools

import onnxruntime
import pytest

import tenon_cli
from accuracy import compare
from architectures import CASES, read_data_sets, write_case

# The build flag, and the largest relative error.
PRECISIONS = {"fp32": ("--noTF32", 1e-4), "fp16": ("--fp16", 5e-3), "bf16": ("--bf16", 3e-2)}


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    @functools.cache
    def folder_of(case):
        folder = tmp_path_factory.mktemp(case)
        write_case(case, folder)
        return folder

    return folder_of


@pytest.mark.parametrize("case", CASES)
def test_the_export_itself_is_right_at_every_shape(case, exported):
    """Tells an exporter's fault from Tenon's."""
    session = onnxruntime.InferenceSession(exported(case) / "model.onnx", providers=["CPUExecutionProvider"])
    for inputs, expected in read_data_sets(exported(case)):
        assert compare(session.run(None, inputs), expected).relative_error < 1e-5


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("case", CASES)
def test_one_engine_matches_pytorch_at_every_shape(case, precision, device, exported, tmp_path):
    flag, tolerance = PRECISIONS[precision]
    engine = tenon_cli.build(exported(case) / "model.onnx", tmp_path / "model.engine", flag, "--device", device)
    for inputs, expected in read_data_sets(exported(case)):
        agreement = compare(tenon_cli.run(engine, inputs, "--device", device), expected)
        assert agreement.relative_error < tolerance, f"{tenon_cli.shapes_of(inputs)}: {agreement}"
