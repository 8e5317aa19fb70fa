"""Bad files and tensors end in a clear error and status 1, and bad usage in status 2."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from affine import X, affine_model, error_of, parse

RUN = ["--inputs", "x.npy", "shift.npy", "--outputDir", "out"]
COMMANDS = [["build", "-o", "out.engine"], ["run", *RUN], ["bench"], ["inspect"]]


def save_unknown_operators():
    onnx.save(parse("g (float[2] x) => (float[2] z) { y = Frobnicate(x) z = Transmogrify(y) }"), "unknown.onnx")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_missing_model_is_named(command):
    assert "'absent.onnx': No such file" in error_of(command[0], "absent.onnx", *command[1:])


@pytest.mark.parametrize("share", [0.1, 0.5, 0.999])
def test_a_truncated_model_or_engine_is_refused(model, share):
    content = Path(model).read_bytes()
    Path("cut").write_bytes(content[: int(len(content) * share)])
    message = error_of("run", "cut", *RUN)
    assert "cut" in message
    assert "truncated" in message


def test_a_tensorrt_plan_is_recognised():
    Path("model.plan").write_bytes(b"ftrt" + bytes(100))
    assert "TensorRT plan" in error_of("bench", "model.plan")


def test_missing_external_weights_are_named():
    onnx.save(affine_model(), "split.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    Path("weights.bin").unlink()
    assert "weights.bin" in error_of("inspect", "split.onnx")


def test_unknown_operators_are_listed_together():
    save_unknown_operators()
    message = error_of("build", "unknown.onnx", "-o", "out.engine")
    assert "Frobnicate" in message
    assert "Transmogrify" in message


def test_a_failed_build_leaves_the_engine_and_its_folder_untouched(engine):
    save_unknown_operators()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    error_of("build", "unknown.onnx", "-o", engine)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_an_engine_that_cannot_be_written_is_refused_before_the_build():
    save_unknown_operators()
    assert "cannot write 'absent/out.engine'" in error_of("build", "unknown.onnx", "-o", "absent/out.engine")


@pytest.mark.parametrize(
    ("inputs", "parts"),
    [
        (["z:x.npy", "shift.npy"], ["no input called 'z'", "'x', 'shift:0'"]),
        (["x.npy"], ["no file is given for input 'shift:0'"]),
        (["x.npy", "shift.npy", "x.npy"], ["no input is left for 'x.npy'"]),
        (["x:x.npy", "x:x.npy"], ["'x' is given twice"]),
        (["absent.npy", "shift.npy"], ["'absent.npy': No such file"]),
        (["double.npy", "shift.npy"], ["'x'", "float32", "float64"]),
        (["wide.npy", "shift.npy"], ["'x'", "[3, 5]"]),
        (["flat.npy", "shift.npy"], ["'x'", "[12]"]),
        (["cut.npy", "shift.npy"], ["'cut.npy'", "truncated"]),
    ],
)
def test_a_wrong_input_is_named(model, inputs, parts):
    np.save("double.npy", X.astype(np.float64))
    np.save("wide.npy", np.zeros((3, 5), np.float32))
    np.save("flat.npy", X.ravel())
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    message = error_of("run", model, "--inputs", *inputs, "--outputDir", "out")
    assert [part for part in parts if part not in message] == [], message
    assert not Path("out").exists()


def test_a_shape_outside_the_profile_says_what_to_do(engine):
    message = error_of("bench", engine, "--shapes=x:9x4")
    assert "[9, 4]" in message
    assert "--maxShapes" in message


@pytest.mark.parametrize("command", ["bench", "inspect"])
def test_shapes_for_an_unknown_input_are_refused(model, command):
    assert "'z'" in error_of(command, model, "--shapes=z:1x4")


def test_shapes_must_agree_with_loaded_inputs():
    assert "its file has [3, 4]" in error_of("bench", "model.onnx", "--shapes=x:2x4", "--loadInputs=x:x.npy")


def test_a_gpu_that_is_not_there_is_refused():
    assert "GPU" in error_of("inspect", "model.onnx", "--device=99")


@pytest.mark.parametrize(
    ("arguments", "part"),
    [
        ("", "give a command"),
        ("compile model.onnx", "compile"),
        ("build model.onnx", "--saveEngine"),
        ("build model.onnx -o ./model.onnx", "would replace the model"),
        ("build model.onnx -o e --fp17", "--fp17"),
        ("build model.onnx -o e --fp16 --bf16", "only one"),
        ("build model.onnx -o e --builderOptimizationLevel=6", "from 0 to 5"),
        ("build model.onnx -o e --optShapes=1x4", "names no input"),
        ("build model.onnx -o e --optShapes=x:-1x4", "'-1x4' is not a shape"),
        ("build model.onnx -o e --optShapes=x:1x", "'1x' is not a shape"),
        ("build model.onnx -o e --optShapes=x:1x4,x:2x4", "two shapes"),
        ("run model.onnx --inputs x.npy", "--outputDir"),
        ("run model.onnx --inputs x.npy --outputDir a --outputDir b", "one --outputDir after each"),
        ("run model.onnx --outputDir a --outputFormat=csv", "csv"),
        ("bench model.onnx --iterations=0", "--iterations"),
        ("bench model.onnx --duration=nan", "--duration"),
        ("inspect model.onnx --device=tpu", "'tpu' is not a device"),
    ],
)
def test_bad_usage_gives_status_two(arguments, part):
    assert part in error_of(*arguments.split(), status=2)


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_build_flags_are_not_silently_ignored_for_an_engine(engine, command):
    assert "--fp16 applies to an ONNX model" in error_of(command[0], engine, *command[1:], "--fp16", status=2)
