"""`tenon build` and `tenon run`, from files to files."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from affine import SHIFT, WEIGHT, X, affine_model, parse
from harness import assert_close, run, tenon

NUMPY_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64".split()


def assert_outputs(folder, x=X):
    # Every value is exact in 10 bits, so TF32 changes nothing.
    expected = [x @ WEIGHT + SHIFT.astype(np.float32), -SHIFT]
    assert_close([np.load(Path(folder, f"output_{index}.npy")) for index in range(2)], expected)


def save_identity(dtype, shape):
    number = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    x, y = (helper.make_tensor_value_info(name, number, shape) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "identity.onnx")


def through_identity(file):
    tenon("run", "identity.onnx", "--inputs", file, "--outputDir", "out")
    return np.load("out/output_0.npy")


@pytest.mark.parametrize(
    "inputs",
    [
        ["x.npy", "shift.npy"],
        ["shift:0:shift.npy", "x:x.npy"],
        ["'shift:0':shift.npy", "x.npy"],
        ["x.npy", "--inputs", "shift.npy"],
    ],
)
def test_inputs_go_by_order_or_by_name(model, inputs):
    tenon("run", model, "--outputDir", "out", "--inputs", *inputs)
    assert_outputs("out")


def test_several_data_sets_run_in_one_process(model, device):
    np.save("one.npy", X[:1])
    first = ["--inputs", "x.npy", "shift.npy", "--outputDir", "a"]
    second = ["--inputs", "one.npy", "shift.npy", "--outputDir", "nested/b"]
    tenon("run", model, "--device", device, *first, *second)
    assert_outputs("a")
    assert_outputs("nested/b", X[:1])


def test_a_model_without_inputs_runs():
    model = parse("g () => (int64[2] y) { y = Constant<value_ints = [4, 5]>() }")
    assert [outputs[0].tolist() for outputs in run(model, [{}, {}])] == [[4, 5], [4, 5]]


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_every_type_survives_npy_and_both_forms_of_tensor_proto(dtype):
    array = np.array([[0, 1, 100], [-3, 0, 7]]).astype(dtype)
    save_identity(dtype, [2, 3])
    np.save("a.npy", array)
    onnx.save_tensor(helper.make_tensor("x", helper.np_dtype_to_tensor_dtype(array.dtype), [2, 3], array), "a.pb")
    assert_close([through_identity("a.npy"), through_identity("a.pb")], [array, array], rtol=0, atol=0)
    tenon("run", "identity.onnx", "--inputs", "a.npy", "--outputDir", "out", "--outputFormat=pb")
    assert onnx.load_tensor("out/output_0.pb") == numpy_helper.from_array(array, "y")


@pytest.mark.parametrize(
    "array",
    [np.float32(7), X[:0], X[0], np.asfortranarray(X.reshape(2, 3, 2)), X.T.astype(">f4")],
    ids=["scalar", "empty", "vector", "fortran", "big-endian fortran"],
)
def test_every_layout_that_numpy_saves_is_read(array):
    save_identity(np.float32, ["size" + str(axis) for axis in range(array.ndim)])
    np.save("a.npy", array)
    assert_close([through_identity("a.npy")], [np.asarray(array, np.float32)], rtol=0, atol=0)


def test_bfloat16_travels_through_npy_as_float32():
    save_identity(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16), [3, 4])
    assert_close([through_identity("x.npy")], [X], rtol=0, atol=0)


def test_paths_may_have_spaces_accents_and_colons():
    folder = Path("modèles d'été")
    folder.mkdir()
    source, engine = folder / "mon modèle.onnx", folder / "moteur à 1"
    onnx.save(affine_model(), source, save_as_external_data=True, location="poids é.bin", size_threshold=0)
    np.save(folder / "entrée 12:30.npy", X)
    tenon("build", source, "-o", engine)
    (folder / "poids é.bin").unlink()
    tenon("run", engine, "--inputs", folder / "entrée 12:30.npy", "shift.npy", "--outputDir", folder / "résultats 1")
    assert_outputs(folder / "résultats 1")


def test_an_engine_can_be_tuned_again_in_place(engine, device):
    tenon("build", engine, "-o", engine, "--device", device, "--timingCacheFile=timings")
    tenon("run", engine, "--device", device, "--inputs", "x.npy", "shift.npy", "--outputDir", "out")
    assert_outputs("out")
