"""Operators against ONNX Runtime, with constant parameters, at several sizes from one engine.

ONNX's node tests give every parameter as an input, and have one size each, so they reach other code than models do.
"""

import itertools

import numpy as np
import pytest
from graphs import check, feed_for, integers, parse

import harness

IMAGE = "float[n, 4, h, w] x"
IMAGES = ({"n": 2, "h": 9, "w": 12}, {"n": 1, "h": 16, "w": 7}, {"n": 3, "h": 7, "w": 8})
MATRICES = ({"m": 5, "n": 7}, {"m": 1, "n": 1}, {"m": 2, "n": 33})
LOWEST, HIGHEST = -(2**63), 2**63 - 1


@pytest.mark.parametrize(
    "node",
    [
        "Relu (x)",
        "Softplus (x)",
        "Mish (x)",
        'Gelu <approximate = "tanh"> (x)',
        "Softmax <axis = 1> (x)",
        "LogSoftmax <axis = 2> (x)",
        "Hardmax <axis = 2> (x)",
        "ArgMax <axis = 2, keepdims = 0> (x)",
        "LRN <size = 3> (x)",
        "LpNormalization <axis = 1> (x)",
        "MeanVarianceNormalization (x)",
        "GlobalAveragePool (x)",
        "GlobalMaxPool (x)",
        "Flatten <axis = -1> (x)",
        "Transpose <perm = [3, 0, 2, 1]> (x)",
        'DepthToSpace <blocksize = 2, mode = "CRD"> (x)',
        "Trilu <upper = 0> (x)",
        "Concat <axis = 2> (x, x, x)",
    ],
)
def test_an_operator_follows_its_input_shape(node, device):
    check(parse(IMAGE, f"y = {node}"), device, *IMAGES)


@pytest.mark.parametrize("operator", ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp", "SumSquare"])
@pytest.mark.parametrize(("axes", "keep"), [([-1], 1), ([2, 0], 0)])
def test_a_reduction_covers_its_axes(operator, axes, keep, device):
    check(parse(IMAGE, integers(axes=axes) + f"y = Reduce{operator} <keepdims = {keep}> (x, axes)"), device, *IMAGES)


def test_dynamic_sizes_broadcast_whichever_is_one(device):
    model = parse("float[a, b] x, float[c, d] z, bool[d] keep", "sum = Add (x, z) y = Where (keep, sum, x)")
    sizes = [(3, 4, 3, 4), (1, 4, 3, 1), (3, 1, 1, 4), (1, 1, 0, 2)]
    check(model, device, *[dict(zip("abcd", each, strict=True)) for each in sizes])


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [(1, HIGHEST, 2), (-3, -1, 1), (-1, LOWEST, -1), (5, 0, -2), (-100, 3, 1), (4, 2, 1), (HIGHEST, -4, -3)],
)
def test_a_slice_clamps_its_bounds(start, end, step, device):
    body = integers(starts=[start], ends=[end], axes=[-1], steps=[step]) + "y = Slice (x, starts, ends, axes, steps)"
    check(parse("float[m, n] x", body), device, *MATRICES, {"m": 2, "n": 0})


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [[0, 0, 2, 1, 0, 0, 3, 4], [0, 1, -1, 2, 0, 0, 2, -2]])
def test_padding_adds_and_crops(mode, pads, device):
    check(parse(IMAGE, integers(pads=pads) + f'y = Pad <mode = "{mode}"> (x, pads)'), device, *IMAGES)


@pytest.mark.parametrize(
    ("inputs", "body"),
    [
        ("", integers(i=-1) + "y = Gather <axis = 2> (x, i)"),
        ("", integers(i=[3, -2, 0]) + "y = Gather <axis = 3> (x, i)"),
        (", int32[w, 2] i", "y = Gather <axis = 2> (x, i)"),
        (", int64[n, 2, 3, w] i", "y = GatherElements <axis = 2> (x, i)"),
        (", int64[n, w, 2] i", "y = GatherND <batch_dims = 1> (x, i)"),
        (", bool[h] keep", "y = Compress <axis = 2> (x, keep)"),
        ("", integers(r=[2, 1, 1, 3]) + "y = Tile (x, r)"),
        ("", "a, b, c = Split <axis = 2, num_outputs = 3> (x) y = Concat <axis = 2> (c, a)"),
        ("", integers(s=[8, 9]) + "y = CenterCropPad <axes = [2, 3]> (x, s)"),
        (", float[4] s, float[4] b", "y = InstanceNormalization (x, s, b)"),
        (", float[4] s, float[4] b", "y = GroupNormalization <num_groups = 2> (x, s, b)"),
        (", float[h, w] s, float[h, w] b", "y = LayerNormalization <axis = 2> (x, s, b)"),
        (", float[4] s, float[4] b", "v = Abs (b) y = BatchNormalization (x, s, b, s, v)"),
        (", float[4, 1, 1] s", "y = PRelu (x, s)"),
    ],
)
def test_an_operator_with_parameters_follows_its_input_shape(inputs, body, device):
    check(parse(IMAGE + inputs, body), device, *IMAGES)


@pytest.mark.parametrize("exponent", [1, 2, 3, 0.5, -0.5, -1, -2, 1.7])
def test_a_constant_power_is_the_general_one(exponent, device):
    body = f"e = Constant <value_float = {float(exponent)}> () positive = Exp (x) y = Pow (positive, e)"
    check(parse("float[m, n] x", body), device, *MATRICES)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("m, n", "n, 3"),
        ("2, m, n", "1, 1, n, 3"),
        ("m, 1, 2, n", "3, n, m"),
        ("n", "m, n, 2"),
        ("3, m, n", "n"),
        ("n", "n"),
    ],
)
def test_a_matrix_product_broadcasts_as_in_numpy(a, b, device):
    check(parse(f"float[{a}] a, float[{b}] b", "y = MatMul (a, b)"), device, *MATRICES)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", ["2, 3, m, 4", "2, 3, n, 4"]),
        ("bhwc,hkc->bhwk", ["2, m, n, 4", "m, 3, 4"]),
        ("...ij,...jk", ["m, 1, 2, n", "1, 3, n, 2"]),
        ("i,j->ji", ["m", "n"]),
        ("iij->j", ["m, m, n"]),
        ("ab,bc,cd->da", ["m, n", "n, 3", "3, 2"]),
        ("ab,c->", ["m, n", "3"]),
    ],
)
def test_einsum_contracts_as_its_equation_says(equation, shapes, device):
    names = [f"x{index}" for index in range(len(shapes))]
    inputs = ", ".join(f"float[{shape}] {name}" for shape, name in zip(shapes, names, strict=True))
    check(parse(inputs, f'y = Einsum <equation = "{equation}"> ({", ".join(names)})'), device, *MATRICES)


@pytest.mark.parametrize(
    ("operator", "filters", "attributes"),
    [
        ("Conv", "6, 4, 3, 2", "strides = [2, 1], pads = [1, 0, 2, 1]"),
        ("Conv", "6, 2, 3, 3", "group = 2, dilations = [2, 1]"),
        ("Conv", "6, 4, 4, 3", 'strides = [2, 3], auto_pad = "SAME_UPPER"'),
        ("Conv", "6, 4, 4, 3", 'strides = [2, 3], auto_pad = "SAME_LOWER"'),
        ("ConvTranspose", "4, 6, 2, 2", "strides = [2, 2]"),
        ("ConvTranspose", "4, 3, 3, 4", "group = 2, strides = [2, 3], pads = [1, 2, 0, 1], output_padding = [1, 2]"),
        ("ConvTranspose", "4, 6, 3, 2", "strides = [3, 2], dilations = [2, 2]"),
        ("ConvTranspose", "4, 6, 3, 5", 'strides = [2, 2], auto_pad = "SAME_UPPER"'),
        ("ConvTranspose", "4, 6, 1, 1", "strides = [2, 3]"),
    ],
)
def test_a_convolution_follows_the_image_size(operator, filters, attributes, device):
    model = parse(f"{IMAGE}, float[{filters}] f, float[6] b", f"y = {operator} <{attributes}> (x, f, b)")
    check(model, device, *IMAGES)


@pytest.mark.parametrize("operator", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("image", "kernel"), [("h", "3"), ("h, 3, w", "2, 3, 2")])
def test_a_convolution_has_any_spatial_rank(operator, image, kernel, device):
    model = parse(f"float[n, 4, {image}] x, float[4, 4, {kernel}] f", f"y = {operator} <strides = [{kernel}]> (x, f)")
    check(model, device, *IMAGES)


@pytest.mark.parametrize("operator", ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad = 1,"])
@pytest.mark.parametrize(
    "attributes",
    [
        "strides = [2, 2]",
        "strides = [2, 3], pads = [1, 1, 1, 0]",
        "strides = [2, 3], pads = [1, 1, 1, 1], ceil_mode = 1",
        "dilations = [2, 1], pads = [1, 0, 1, 0]",
        'strides = [2, 2], auto_pad = "SAME_LOWER"',
    ],
)
def test_a_pool_follows_the_image_size(operator, attributes, device):
    check(parse(IMAGE, f"y = {operator} kernel_shape = [3, 2], {attributes}> (x)"), device, *IMAGES)


@pytest.mark.parametrize("order", [0, 1])
def test_max_pool_gives_offsets_in_the_whole_tensor(order, device):
    body = f"y, where = MaxPool <kernel_shape = [2, 3], pads = [1, 1, 0, 1], storage_order = {order}> (x)"
    check(parse(IMAGE, body, "y, where"), device, *IMAGES)


@pytest.mark.parametrize(
    "filter_",
    [
        'mode = "nearest"',
        'mode = "nearest", nearest_mode = "floor"',
        'mode = "linear"',
        'mode = "cubic"',
        'mode = "cubic", exclude_outside = 1, cubic_coeff_a = -0.5',
        'mode = "linear", antialias = 1',
        'mode = "cubic", antialias = 1',
    ],
)
@pytest.mark.parametrize("mapping", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
def test_resize_reaches_sizes_that_come_from_a_shape(filter_, mapping, device):
    attributes = f'{filter_}, coordinate_transformation_mode = "{mapping}"'
    model = parse(f"{IMAGE}, float[n, 4, p, q] like", f"sizes = Shape (like) y = Resize <{attributes}> (x, , , sizes)")
    targets = [{"p": 18, "q": 3}, {"p": 2, "q": 14}, {"p": 7, "q": 32}]
    check(model, device, *[image | target for image, target in zip(IMAGES, targets, strict=True)])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", ["2.0, 2.0", "0.5, 1.5", "0.75, 3.0"])
@pytest.mark.parametrize("opset", [10, 19])
def test_resize_by_constant_scales_follows_the_image_size(mode, scales, opset, device):
    body = f's = Constant <value = float[4] {{1.0, 1.0, {scales}}}> () y = Resize <mode = "{mode}">'
    check(parse(IMAGE, body + (" (x, s)" if opset == 10 else " (x, , s)"), opset=opset), device, *IMAGES)


@pytest.mark.parametrize(
    ("mode", "padding", "aligned"),
    list(itertools.product(["nearest", "linear", "cubic"], ["zeros", "border", "reflection"], [0, 1])),
)
def test_grid_sample_pads_coordinates_outside_the_image(mode, padding, aligned, device):
    body = f'y = GridSample <mode = "{mode}", padding_mode = "{padding}", align_corners = {aligned}> (x, grid)'
    check(parse(f"{IMAGE}, float[n, w, 5, 2] grid", body), device, *IMAGES, atol=1e-4)


@pytest.mark.parametrize("ratio", [0, 2])
@pytest.mark.parametrize("mapping", ["half_pixel", "output_half_pixel"])
def test_roi_align_samples_each_region_by_its_own_size(ratio, mapping, device):
    attributes = f"output_height = 2, output_width = 3, sampling_ratio = {ratio}, spatial_scale = 0.5"
    body = f'y = RoiAlign <{attributes}, coordinate_transformation_mode = "{mapping}"> (x, boxes, images)'
    model = parse(f"{IMAGE}, float[r, 4] boxes, int64[r] images", body, opset=16)
    boxes = np.float32([[0.3, 1, 20, 15], [-9, -3, 5.5, 4], [4, 4, 4.5, 4.25], [10, 7, 41, 37]])
    feed = feed_for(model, IMAGES[0] | {"r": 0})
    feeds = [feed | {"boxes": boxes[:count], "images": np.arange(count) % 2} for count in (4, 1, 0)]
    harness.assert_matches_reference(model, feeds, device)


def test_a_deformable_convolution_with_no_offsets_is_a_plain_one(device):
    attributes = "group = 2, strides = [2, 1], pads = [1, 1, 1, 1], dilations = [1, 2]"
    inputs = f"{IMAGE}, float[6, 2, 3, 2] f, float[6] b"
    body = (
        integers(channels=[24])
        + f"""plain = Conv <{attributes}> (x, f) batch = Shape <end = 1> (x)
        places = Shape <start = 2> (plain) shape = Concat <axis = 0> (batch, channels, places)
        offsets = ConstantOfShape (shape) y = DeformConv <{attributes}, offset_group = 2> (x, f, offsets, b)"""
    )
    plain = parse(inputs, f"y = Conv <{attributes}> (x, f, b)")
    feeds = [feed_for(plain, sizes) for sizes in IMAGES]
    outputs = harness.run(parse(inputs, body), feeds, device, ["--noTF32"])
    for actual, expected in zip(outputs, harness.run_reference(plain, feeds), strict=True):
        harness.assert_close(actual, expected)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", ["", "float[n, 1, h, w] mask"])
def test_attention_shares_key_heads_at_any_length(causal, mask, device):
    inputs = "float[n, 4, h, 8] q, float[n, 2, w, 8] k, float[n, 2, w, 16] v" + (f", {mask}" if mask else "")
    body = f"y = Attention <is_causal = {causal}> (q, k, v{', mask' if mask else ''})"
    check(parse(inputs, body, opset=23), device, *IMAGES)


def test_trt_attention_refuses_keys_that_are_packed_unlike_the_queries(device):
    forms = 'query_form = "packed_nhd", kv_form = "packed_nhd"'
    model = parse(
        "float[s, 2, 16] q, int32[ends] queries, int32[ends] keys",
        f"y = trt.TRT_Attention <{forms}> (q, q, q, , queries, keys)",
    )
    q = feed_for(model, {"s": 3, "ends": 0})["q"]
    alone = np.int32([0, 1, 2, 3])
    harness.assert_close(harness.run(model, [{"q": q, "queries": alone, "keys": alone}], device, ["--noTF32"])[0], [q])
    with pytest.raises(harness.TenonError, match="out of range"):
        harness.run(model, [{"q": q, "queries": alone, "keys": np.int32([0, 2, 2, 3])}], device)


@pytest.mark.parametrize(("domain", "scale"), [("trt", None), ("trt_edgellm", 0.5)])
def test_the_vit_plugin_attends_within_each_segment(domain, scale, device):
    attributes = "num_heads = 2, head_size = 16" + (f", attention_scale = {scale}" if scale else "")
    model = parse(
        "float[s, 2, 16] q, float[s, 2, 16] k, float[s, 2, 16] v, int32[ends] offsets, int32[longest] carrier",
        f"y = {domain}.ViTAttentionPlugin <{attributes}> (q, k, v, offsets, carrier)",
    )
    feeds = [
        feed_for(model, {"s": offsets[-1], "ends": 0, "longest": 1}) | {"offsets": np.int32(offsets)}
        for offsets in ([0, 5], [0, 3, 3, 70, 71])
    ]
    for feed, actual in zip(feeds, harness.run(model, feeds, device, ["--noTF32"]), strict=True):
        expected = np.zeros_like(feed["q"])
        for start, end in itertools.pairwise(feed["offsets"]):
            q, k, v = (feed[name][start:end] for name in "qkv")
            weights = np.exp(np.einsum("qhd,khd->hqk", q, k) * (scale or 0.25))
            expected[start:end] = np.einsum("hqk,khd->qhd", weights / weights.sum(-1, keepdims=True), v)
        harness.assert_close(actual, [expected])


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (9, "Slice <starts = [1], ends = [-1], axes = [2]> (x)"),
        (9, "Pad <pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5> (x)"),
        (9, "GlobalLpPool <p = 3> (x)"),
        (9, "Clip <min = -0.5, max = 0.25> (x)"),
        (7, 'Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]> (x)'),
        (11, "Softmax (x)"),
        (11, "LogSoftmax <axis = 2> (x)"),
        (11, "Hardmax <axis = 2> (x)"),
        (11, "Unsqueeze <axes = [-1, 0]> (x)"),
        (11, "ReduceSum <axes = [1, 3]> (x)"),
    ],
)
def test_an_old_opset_keeps_its_own_meaning(opset, node, device):
    check(parse(IMAGE, f"y = {node}", opset=opset), device, *IMAGES)


def test_a_range_may_count_a_size_in_floats(device):
    body = """size = Size (x) limit = Cast <to = 1> (size) zero = Constant <value_float = 0.0> ()
        two = Constant <value_float = 2.0> () part = Constant <value_float = 0.75> ()
        y = Range (zero, limit, two) z = Range (zero, limit, part)"""
    check(parse("float[m, n] x", body, "y, z"), device, *MATRICES)
