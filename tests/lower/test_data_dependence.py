"""Sizes and branches that depend on the values of tensors."""

import numpy as np
import pytest
from graphs import check, feed_for, integers, parse

import harness

SIZES = ({"m": 3, "n": 5}, {"m": 1, "n": 1}, {"m": 0, "n": 4}, {"m": 70, "n": 300})


def test_non_zero_lists_positions_in_row_major_order(device):
    check(parse("bool[m, 2, n] x", "y = NonZero (x)"), device, *SIZES)


def test_work_continues_on_the_rows_that_the_data_keeps(device):
    body = (
        integers(first=0, flat=[-1])
        + """
        zero = Constant <value_float = 0.0> () column = Gather <axis = 1> (x, first) keep = Greater (column, zero)
        where = NonZero (keep) rows = Reshape (where, flat) kept = Gather (x, rows)
        product = MatMul (kept, w) y = Softmax (product) total = ReduceSum (product)"""
    )
    model = parse("float[m, n] x, float[n, 8] w", body, "y, total")
    feeds = [feed_for(model, sizes) for sizes in SIZES]
    feeds.append(feeds[0] | {"x": -abs(feeds[0]["x"])})
    harness.assert_matches_reference(model, feeds, device, atol=1e-3)


def test_input_values_decide_shapes(device):
    body = "grid = Reshape (x, shape) wide = Tile (grid, repeats) y = Slice (wide, starts, repeats)"
    model = parse("float[n] x, int64[2] shape, int64[2] repeats, int64[2] starts", body)
    cases = [(12, [3, -1], [2, 5], [0, 1]), (4, [0, 1], [3, 3], [-11, -2]), (6, [2, 3], [0, 2], [0, 0])]
    feeds = [
        {"x": np.arange(n, dtype=np.float32), "shape": np.int64(a), "repeats": np.int64(b), "starts": np.int64(c)}
        for n, a, b, c in cases
    ]
    harness.assert_matches_reference(model, feeds, device)


def test_input_values_that_fit_no_shape_are_refused_by_name(device):
    model = parse("float[6] x, int64[2] shape", "y = Reshape (x, shape)")
    with pytest.raises(harness.TenonError, match=r"node 'y' \(Reshape\): cannot reshape \[6\] to \[4, -1\]"):
        harness.run(model, [{"x": np.zeros(6, np.float32), "shape": np.int64([4, -1])}], device)


def test_an_index_out_of_range_is_refused(device):
    model = parse("float[3] x, int64[2] i", "y = Gather (x, i)")
    with pytest.raises(harness.TenonError, match="out of range"):
        harness.run(model, [{"x": np.zeros(3, np.float32), "i": np.int64([0, 3])}], device)


def branches(condition, when_true, when_false, outputs="y"):
    """An If whose branches are (nodes, outputs)."""
    graphs = [f"branch () => ({results}) {{ {nodes} }}" for nodes, results in (when_true, when_false)]
    return f" {outputs} = If <then_branch = {graphs[0]}, else_branch = {graphs[1]}> ({condition}) "


def test_a_condition_on_data_chooses_between_results_of_different_sizes(device):
    body = "total = ReduceSum <keepdims = 0> (x) zero = Constant <value_float = 0.0> () c = Greater (total, zero)"
    body += branches(
        "c", ("a = Concat <axis = 0> (x, x) b = Exp (x)", "a, b"), ("d = Transpose (x) e = Neg (x)", "d, e"), "p, q"
    )
    model = parse("float[m, n] x", body + "y = Softmax (p) z = Add (q, x)", "y, z")
    positive = [abs(feed_for(model, sizes)["x"]) for sizes in SIZES]
    harness.assert_matches_reference(model, [{"x": sign * x} for x in positive for sign in (1, -1)], device)


def test_branches_nest_and_read_every_enclosing_graph(device):
    inner = branches("d", ("a = Mul (doubled, x)", "a"), ("b = NonZero (x) f = Cast <to = 1> (b)", "f"), "chosen")
    body = "shape = Shape (x)" + branches(
        "c", ("doubled = Add (x, x)" + inner, "chosen"), ("g = ConstantOfShape (shape)", "g")
    )
    model = parse("float[m, n] x, bool c, bool[1] d", body)
    feeds = [
        feed_for(model, sizes) | {"c": np.array(c), "d": np.array([d])}
        for sizes in SIZES
        for c, d in [(True, True), (False, True), (True, False)]
    ]
    harness.assert_matches_reference(model, feeds, device)


def test_a_branch_may_return_an_input_or_a_constant_unchanged(device):
    when_true = ("a = Identity (x) b = Identity (x)", "a, b")
    when_false = ("d = Constant <value = float[1, 2] {1.0, 2.0}> () e = Identity (x)", "d, e")
    model = parse("float[m, n] x, bool c", branches("c", when_true, when_false, "y, z"), "y, z")
    feeds = [feed_for(model, sizes) | {"c": np.array(c)} for sizes in SIZES for c in (True, False)]
    harness.assert_matches_reference(model, feeds, device)


def test_a_condition_on_shapes_guards_a_branch_that_other_shapes_would_fail(device):
    body = integers(one=[1]) + "size = Shape <start = 1> (x) c = Equal (size, one)"
    body += branches("c", ("a = Squeeze (x, one)", "a"), ("b = ReduceMax <keepdims = 0> (x, one)", "b"))
    model = parse("float[m, n] x", body)
    harness.assert_matches_reference(model, [feed_for(model, sizes) for sizes in SIZES], device)
