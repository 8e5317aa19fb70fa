"""Scattering, running totals, sorting and suppression, beyond the sizes of ONNX's own tests."""

import numpy as np
import pytest
from graphs import check, feed_for, integers, parse

import harness


@pytest.mark.parametrize("reduction", ["add", "mul", "min", "max"])
@pytest.mark.parametrize("element", ["float", "int64", "uint8"])
def test_every_update_of_one_element_takes_part_in_a_reduction(reduction, element, device):
    body = f'y = ScatterElements <axis = 1, reduction = "{reduction}"> (x, i, u)'
    check(parse(f"{element}[3, 4] x, int64[2, n] i, {element}[2, n] u", body), device, {"n": 60}, {"n": 0})


def test_a_scatter_leaves_its_data_as_it_was_for_other_readers(device):
    body = "a = Exp (x) b = ScatterND (a, i, u) c = ScatterND (b, j, u) y = Sub (c, a)"
    inputs = "float[n, 2, 7] x, int64[1, 2] i, int64[1, 2] j, float[1, 7] u"
    check(parse(inputs, body), device, {"n": 2}, {"n": 9})


def test_a_coordinate_out_of_range_is_reported_even_if_its_offset_is_not(device):
    model = parse("float[4, 3] x, int64[n, 2] i, float[n] u", "y = ScatterND (x, i, u)")
    with pytest.raises(harness.TenonError, match="index is out of range"):
        harness.run(model, [feed_for(model, {"n": 1}) | {"i": np.array([[0, 5]])}], device)


def test_a_running_sum_may_be_long_reversed_and_exclusive(device):
    body = f"{integers(axis=1)} y = CumSum <reverse = 1, exclusive = 1> (x, axis)"
    check(parse("int64[2, n, m] x", body), device, {"n": 3000, "m": 1}, {"n": 5, "m": 70}, {"n": 0, "m": 2})


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_sorts_a_long_axis_and_keeps_the_lower_index_of_a_tie_first(largest, device):
    body = f"k = Shape <end = 1> (x) r = Round (x) y, i = TopK <axis = 0, largest = {largest}> (r, k)"
    check(parse("float[n, 2] x", body, "y, i"), device, {"n": 5000}, {"n": 1})


def test_constants_are_sorted_summed_and_scattered_when_the_engine_loads(device):
    body = "v, i = TopK (c, k) s = CumSum (v, axis) t = ScatterElements (c, i, s) y = Add (x, t)"
    check(parse("int64[5] x", f"{integers(c=[4, 9, 1, 7, 3], k=[3], axis=0)} {body}"), device)


@pytest.mark.parametrize("options", ["sorted = 0", "sorted = 1, axis = 0", "sorted = 0, axis = 0"])
def test_unique_finds_repeated_elements_and_rows(options, device):
    model = parse("int64[n, 3] x", f"y, first, inverse, counts = Unique <{options}> (x)", "y, first, inverse, counts")
    check(model, device, {"n": 200}, {"n": 1})


@pytest.mark.parametrize("threshold", [0.2, 9.0])
def test_suppression_keeps_the_boxes_that_onnx_runtime_does(threshold, device):
    limits = f"overlap = Constant <value_floats = [0.3]> () least = Constant <value_floats = [{threshold}]> ()"
    body = f"{integers(most=[2**63 - 1])} {limits} y = NonMaxSuppression (boxes, scores, most, overlap, least)"
    check(parse("float[2, n, 4] boxes, float[2, 3, n] scores", body), device, {"n": 150}, {"n": 1})


def test_tensorrts_plugin_suppresses_within_a_class_and_pads_with_zeros(device):
    options = "score_threshold = 0.25, iou_threshold = 0.5, max_output_boxes = 4, background_class = -1"
    body = f"count, kept, best, classes = EfficientNMS_TRT <{options}> (boxes, scores)"
    model = parse("float[1, 3, 4] boxes, float[1, 3, 2] scores", body, "count, kept, best, classes")
    boxes = np.array([[[0, 0, 10, 10], [1, 0, 11, 10], [20, 20, 30, 30]]], np.float32)
    scores = np.array([[[0.9, 0.1], [0.8, 0.7], [0.3, 0.2]]], np.float32)
    (actual,) = harness.run(model, [{"boxes": boxes, "scores": scores}], device)
    kept = np.pad(boxes, [(0, 0), (0, 1), (0, 0)])
    best = np.array([[0.9, 0.7, 0.3, 0]], np.float32)
    harness.assert_close(actual, [np.array([[3]], np.int32), kept, best, np.array([[0, 1, 0, 0]], np.int32)])


def test_a_determinant_needs_pivoting(device):
    check(parse("float[2, n, n] x", "y = Det (x)"), device, {"n": 7}, {"n": 1}, atol=1e-3)
