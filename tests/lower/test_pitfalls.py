"""Kinds of model that converters are known to get wrong."""

import math

import numpy as np
import onnx
import pytest
from graphs import check, feed_for, integers, parse
from onnx import numpy_helper

import harness


def reals(**values):
    return " ".join(f"{name} = Constant <value_float = {value:.9e}> ()" for name, value in values.items())


def test_a_decomposed_layer_norm_survives_squares_beyond_fp16(device):
    body = (
        reals(two=2, epsilon=1e-5)
        + """
        mean = ReduceMean <axes = [-1]> (x) centered = Sub (x, mean) square = Pow (centered, two)
        variance = ReduceMean <axes = [-1]> (square) padded = Add (variance, epsilon) deviation = Sqrt (padded)
        y = Div (centered, deviation)"""
    )
    model = parse("float[2, 64] x", body, opset=17)
    harness.assert_matches_reference(model, [{"x": 1000 * feed_for(model, {})["x"]}], device, ["--fp16"], 2e-3, 2e-3)


def test_a_mask_of_the_lowest_float_gives_no_nan_in_fp16(device):
    body = (
        reals(one=1, lowest=-3.4028234e38)
        + """
        drop = Sub (one, keep) bias = Mul (drop, lowest) masked = Add (scores, bias) y = Softmax (masked)"""
    )
    model = parse("float[2, 3, 4] scores, float[2, 1, 4] keep", body)
    feed = feed_for(model, {}) | {"keep": np.float32([[[1, 1, 0, 0]], [[0, 0, 0, 0]]])}
    harness.assert_matches_reference(model, [feed], device, ["--fp16"], 2e-3, 2e-3)


def test_large_indices_stay_exact_through_float_arithmetic_in_fp16(device):
    body = (
        reals(width=128)
        + """
        index = ArgMax <axis = 1> (x) position = Cast <to = 1> (index) ratio = Div (position, width)
        row = Floor (ratio) start = Mul (row, width) column = Sub (position, start)"""
    )
    peaks = np.zeros((3, 16384), np.float32)
    peaks[range(3), [16383, 8191, 2049]] = 1
    (outputs,) = harness.run(parse("float[3, 16384] x", body, "row, column"), [{"x": peaks}], device, ["--fp16"])
    harness.assert_close(outputs, [np.float32([[127], [63], [16]]), np.float32([[127], [127], [1]])], 0, 0)


def test_fp16_statistics_are_summed_in_fp32(device):
    model = parse("float16[2, 4096] x", integers(last=[1]) + "y = ReduceMean (x, last) z = ReduceL2 (x, last)", "y, z")
    (outputs,) = harness.run(model, [{"x": np.full((2, 4096), 1000, np.float16)}], device)
    harness.assert_close(outputs, [np.full((2, 1), 1000, np.float16), np.full((2, 1), 64000, np.float16)], 0, 0)


def test_the_tensorflow_nearest_mode_reads_the_floor_of_the_centre(device):
    body = (
        integers(sizes=[1, 1, 4, 5])
        + """empty = Constant <value = float[0] {}> ()
        y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "floor">
            (x, empty, empty, sizes)"""
    )
    x = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    (outputs,) = harness.run(parse("float[1, 1, 2, 3] x", body, opset=11), [{"x": x}], device)
    harness.assert_close(outputs, [x[:, :, [0, 0, 1, 1]][..., [0, 0, 1, 2, 2]]])


def test_a_scale_that_no_float_holds_gives_the_size_that_was_meant(device):
    model = parse("float[n] x", "s = Constant <value_floats = [0.7]> () y = Resize (x, , s)")
    assert harness.run(model, [{"x": np.zeros(10, np.float32)}], device)[0][0].shape == (7,)


def test_a_cache_may_be_empty(device):
    body = integers(axes=[1]) + "present = Concat <axis = 1> (past, new) total = ReduceSum (past, axes)"
    check(
        parse("float[1, n, 2] past, float[1, 1, 2] new", body, "present, total"), device, {"n": 0}, {"n": 3}, {"n": 0}
    )


def test_reshape_copies_zeros_and_infers_with_allowzero(device):
    body = (
        integers(copying=[-1, 0, 0], plain=[-1, 4]) + "y = Reshape (x, copying) z = Reshape <allowzero = 1> (x, plain)"
    )
    check(parse("float[n, 2, 3, 2] x", body, "y, z"), device, {"n": 1}, {"n": 3})


def test_dimensions_change_together_only_if_they_share_a_name(device):
    model = parse("float[n, 2] a, float[n, 2] b, float[m, 2] c", "sum = Add (a, b) y = Concat <axis = 0> (sum, c)")
    check(model, device, {"n": 1, "m": 3}, {"n": 4, "m": 1}, {"n": 2, "m": 2})


def test_the_if_that_exporters_write_for_squeeze_may_have_branches_of_two_ranks(device):
    body = (
        integers(one=[1])
        + """shape = Shape (x) size = Gather (shape, one) c = Equal (size, one)
        y = If <then_branch = a () => (squeezed) { squeezed = Squeeze (x, one) },
                else_branch = b () => (kept) { kept = Identity (x) }> (c)"""
    )
    model = parse("float[n, 1, 3] x", body)
    feeds = [feed_for(model, {"n": n}) for n in (1, 2)]
    for feed, outputs in zip(feeds, harness.run(model, feeds, device), strict=True):
        harness.assert_close(outputs, [feed["x"][:, 0]])


def test_bools_pass_through_a_slice(device):
    body = integers(starts=[0, 1], ends=[3, 3]) + "inverted = Not (x) y = Slice (inverted, starts, ends)"
    check(parse("bool[m, n] x", body), device, {"m": 4, "n": 4}, {"m": 2, "n": 2})


def test_bytes_keep_their_high_values_when_moved_before_a_cast(device):
    body = "planes = Transpose <perm = [0, 3, 1, 2]> (x) y = Cast <to = 1> (planes)"
    check(parse("uint8[1, 4, 5, 3] x", body, "y, planes"), device)


def test_doubles_are_not_narrowed(device):
    model = parse("double[3] x", "origin = Constant <value = double[1] {1000000000.0}> () y = Sub (x, origin)")
    (outputs,) = harness.run(model, [{"x": np.array([1e9 + 0.25, 1e9 - 3, 1e9 + 17])}], device)
    harness.assert_close(outputs, [np.array([0.25, -3, 17])], 0, 0)


def test_integers_keep_all_64_bits(device):
    body = integers(offset=2**60 + 1, low=-9, high=2**53 + 1) + "y = Add (x, offset) z = Clip (x, low, high)"
    x = np.int64([2**32 + 5, -(2**31) - 1, 2**53 + 3, 7])
    (outputs,) = harness.run(parse("int64[4] x", body, "y, z"), [{"x": x}], device)
    harness.assert_close(outputs, [x + 2**60 + 1, np.clip(x, -9, 2**53 + 1)])


def test_weights_that_are_listed_as_inputs_need_no_value(device):
    model = parse("float[3, 2] weight, float[2, 3] x", "y = MatMul (x, weight)", opset=8)
    feed = feed_for(model, {})
    weight = feed.pop("weight")
    model.graph.initializer.append(numpy_helper.from_array(weight, "weight"))
    harness.assert_close(harness.run(model, [feed], device, ["--noTF32"])[0], [feed["x"] @ weight])


def test_external_weights_are_found_beside_the_model(device, tmp_path):
    weights = {"w": np.arange(12, dtype=np.float32).reshape(3, 4), "b": np.float32([100, 101, 102, 103])}
    model = parse("float[2, 3] x", "y = Gemm (x, w, b)")
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in weights.items())
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights.bin", size_threshold=0)
    feed = feed_for(model, {})
    (outputs,) = harness.run(tmp_path / "model.onnx", [feed], device, ["--noTF32"])
    harness.assert_close(outputs, [feed["x"] @ weights["w"] + weights["b"]])


def test_fusion_keeps_intermediates_that_are_outputs_too(device):
    body = "conv = Conv (x, w) biased = Add (conv, b) gate = Sigmoid (biased) y = Mul (biased, gate)"
    check(parse("float[1, 1, 3, 3] x, float[2, 1, 2, 2] w, float[2, 1, 1] b", body, "y, conv, gate"), device)


def test_the_two_gelus_are_never_swapped(device):
    model = parse("float[6] x", 'y = Gelu (x) z = Gelu <approximate = "tanh"> (x)', "y, z")
    x = np.array([-3, -2.5, -1, 0, 1, 2.5])
    exact = x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))
    approximate = x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    (outputs,) = harness.run(model, [{"x": np.float32(x)}], device)
    harness.assert_close(outputs, [np.float32(exact), np.float32(approximate)], 1e-5, 1e-6)


def test_an_attention_mask_broadcasts_along_just_its_axes_of_size_one(device):
    body = (
        reals(scale=8**-0.5)
        + """
        keys = Transpose <perm = [0, 1, 3, 2]> (k) scores = MatMul (q, keys) scaled = Mul (scores, scale)
        masked = Add (scaled, mask) weights = Softmax (masked) y = MatMul (weights, v)"""
    )
    model = parse("float[2, 2, 3, 8] q, float[2, 2, 4, 8] k, float[2, 2, 4, 8] v, float[b, h, s, 4] mask", body)
    check(model, device, {"b": 2, "h": 1, "s": 1}, {"b": 1, "h": 2, "s": 1}, {"b": 1, "h": 1, "s": 3})


def test_an_input_that_breaks_a_learned_bound_is_refused_with_the_reason(device):
    model = parse("float[n, c, h, w] x, float[2, 3, 4, 4] f", "y = Conv (x, f)")
    with pytest.raises(harness.TenonError, match=r"node 'y' \(Conv\).*must have 3 channels"):
        harness.run(model, [feed_for(model, {"n": 1, "c": 1, "h": 4, "w": 4})], device)
    with pytest.raises(harness.TenonError, match=r"node 'y' \(Conv\): a window of 4"):
        harness.run(model, [feed_for(model, {"n": 1, "c": 3, "h": 3, "w": 4})], device)
