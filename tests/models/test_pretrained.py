"""Published models with their trained weights match PyTorch on real photographs and text."""

import pytest

import tenon_cli
from accuracy import compare
from pretrained import MODELS


@pytest.mark.parametrize("pretrained", MODELS, ids=lambda pretrained: pretrained.name.split("/")[1])
def test_one_engine_matches_pytorch_at_three_shapes(pretrained, device, tmp_path, capsys):
    model = pretrained.load()
    engine = tenon_cli.build(pretrained.exported(model), tmp_path / "model.engine", "--noTF32", "--device", device)
    errors = []
    for batch in pretrained.batches():
        inputs = {name: batch[name].numpy() for name in pretrained.signature.inputs}
        expected = [output.numpy() for output in model.predict(batch)]
        errors.append(compare(tenon_cli.run(engine, inputs, "--device", device), expected).relative_error)
        shape = list(next(iter(inputs.values())).shape)
        with capsys.disabled():
            print(f"\n{pretrained.name} on {device} at {shape}: relative error {errors[-1]:.1e}", end=" ")
    # pytest keeps the folders of its last runs, and an engine holds all the weights.
    engine.unlink()
    assert all(error < 1e-4 for error in errors), errors
