"""Loops, recurrent layers, sequences and functions."""

import numpy as np
import onnx.parser
import pytest
from graphs import check, feed_for, integers, parse

import harness

TRUE = "yes = Constant <value = bool {1}> ()"


def test_carried_values_may_grow_and_trade_places(device):
    body = """
        count = Shape <end = 1> (x)
        a, b, sums = Loop (count, yes, x, w) <body = step (int64 i, bool go, float[?, 3] p, float[?, 3] q)
            => (bool more, float[?, 3] r, float[?, 3] s, float[1, 3] t) {
            more = Identity (go)
            r = Concat <axis = 0> (q, w)
            s = Neg (p)
            t = ReduceSum (r, zero)
        }>"""
    model = parse("float[n, 3] x, float[2, 3] w", f"{TRUE} {integers(zero=[0])} {body}", "a, b, sums")
    check(model, device, {"n": 5}, {"n": 1}, {"n": 2})


def counting_loop():
    body = """
        start = Less (x, limit)
        y, trail = Loop ("", start, x) <body = step (int64 i, bool go, float v) => (bool more, float u, int64 t) {
            step = Constant <value_float = 1.0> ()
            u = Add (v, step)
            more = Less (u, limit)
            t = Mul (i, i)
        }>"""
    return parse("float x, float limit", body, "y, trail")


def test_data_may_end_a_loop_at_once_or_after_many_iterations(device):
    limits = [3, 0, 700, 1]
    feeds = [{"x": np.float32(0), "limit": np.float32(limit)} for limit in limits]
    for actual, limit in zip(harness.run(counting_loop(), feeds, device), limits, strict=True):
        harness.assert_close(actual, [np.array(limit, np.float32), np.arange(limit) ** 2])


def test_loops_nest_and_slice_by_their_iteration_number(device):
    body = """
        y = Loop (four, yes, x) <body = outer (int64 i, bool go, float[?] p) => (bool more, float[?] r) {
            more = Identity (go)
            end = Unsqueeze (i, zero)
            head = Slice (x, zero, end)
            longer = Concat <axis = 0> (p, head)
            r = Loop (i, yes, longer) <body = inner (int64 j, bool on, float[?] q) => (bool next, float[?] s) {
                next = Identity (on)
                s = Sin (q)
            }>
        }>"""
    check(parse("float[n] x", f"{TRUE} {integers(zero=[0], four=4)} {body}"), device, {"n": 5}, {"n": 2})


def test_a_scan_output_that_changes_shape_is_refused(device):
    body = """
        y = Loop (four, yes) <body = step (int64 i, bool go) => (bool more, float[?] t) {
            more = Identity (go)
            end = Unsqueeze (i, zero)
            t = Slice (x, zero, end)
        }>"""
    model = parse("float[5] x", f"{TRUE} {integers(zero=[0], four=4)} {body}")
    with pytest.raises(harness.TenonError, match=r"shape \[0\] in the first iteration, but \[1\]"):
        harness.run(model, [feed_for(model, {})], device)


def test_a_scan_follows_its_axes_and_directions(device):
    body = """
        last, y = Scan <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = step (float[3] s, float[3] v) => (float[3] t, float[3] u) { t = Sub (v, s) u = Mul (t, w) }
        > (w, x)"""
    check(parse("float[3, n] x, float[3] w", body, "last, y"), device, {"n": 6}, {"n": 1})


@pytest.mark.parametrize(
    ("layer", "gates", "options", "outputs"),
    [
        ("RNN", 1, 'activations = ["LeakyRelu", "Softsign"], activation_alpha = [0.3]', "y, h"),
        ("GRU", 3, "linear_before_reset = 1", "y, h"),
        ("GRU", 3, "clip = 0.7", "y, h"),
        ("LSTM", 4, "input_forget = 0", "y, h, c"),
        ("LSTM", 4, "input_forget = 1", "y, h, c"),
    ],
)
def test_a_bidirectional_layer_stops_at_each_sequence_length(layer, gates, options, outputs, device):
    width = 10 * gates
    inputs = f"float[t, 3, 9] x, float[2, {width}, 9] w, float[2, {width}, 10] r, float[2, {2 * width}] b"
    body = f'{outputs} = {layer} <hidden_size = 10, direction = "bidirectional", {options}> (x, w, r, b, n, first)'
    model = parse(f"{inputs}, int32[3] n, float[2, 3, 10] first", body, outputs)
    feeds = [feed_for(model, {"t": steps}) | {"n": np.array([2, steps, 1], np.int32)} for steps in (5, 2)]
    harness.assert_matches_reference(model, feeds, device, rtol=1e-3, atol=1e-4)


def test_sequences_are_split_edited_carried_and_joined(device):
    body = """
        pieces = SplitToSequence <axis = 1> (x, two)
        fewer = SequenceErase (pieces, nought)
        last = SequenceAt (pieces, back)
        more = Loop (two, yes, fewer) <body = step (int64 i, bool go, seq(float[?, ?]) s)
            => (bool on, seq(float[?, ?]) t) {
            on = Identity (go)
            item = SequenceAt (pieces, i)
            t = SequenceInsert (s, item, nought)
        }>
        y = ConcatFromSequence <axis = 1> (more)
        length = SequenceLength (more)"""
    model = parse("float[n, 5] x", f"{TRUE} {integers(two=2, nought=0, back=-1)} {body}", "y, last, length")
    check(model, device, {"n": 3}, {"n": 1})


def with_functions(call, functions):
    header = '<ir_version: 10, opset_import: ["": 22, "local": 1]>'
    prefix = '<domain: "local", opset_import: ["": 22, "local": 1]>'
    text = f"{header} model (float[4] x) => (float[4] y) {{ {call} }}"
    return onnx.parser.parse_model(text + "".join(f"{prefix} {function}" for function in functions))


def test_functions_nest_and_pass_on_attributes_and_their_defaults(device):
    model = with_functions(
        "t = local.Twice <slope = 0.5> (x) y = local.Leak (t)",
        [
            "Leak <rate: float = 0.1> (x) => (y) { y = LeakyRelu <alpha: float = @rate> (x) }",
            "Twice <slope> (x) => (y) { t = local.Leak <rate: float = @slope> (x) y = Add (t, x) }",
        ],
    )
    (actual,) = harness.run(model, [{"x": np.array([-2, -1, 0, 3], np.float32)}], device)
    harness.assert_close(actual, [np.array([-0.3, -0.15, 0, 6], np.float32)])


def test_a_function_that_calls_itself_is_refused():
    model = with_functions("y = local.Again (x)", ["Again (x) => (y) { y = local.Again (x) }"])
    with pytest.raises(harness.TenonError, match="functions call themselves"):
        harness.run(model, [feed_for(model, {})])
