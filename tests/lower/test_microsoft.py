"""The operators of ONNX Runtime's own domain, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import check, feed_for, parse

import harness

X = "float[2, n, 32] x"
TABLES = "float[16, 8] cos, float[16, 8] sin"
KEYS = "float[2, 5, 32] k, float[2, 5, 32] v"
PAST = "float[2, 2, 3, 16] pk, float[2, 2, 3, 16] pv"
BITS = "K = 32, N = 5, bits = 4, block_size = 16"
PACKED = "uint8[5, 2, 8] w, float[10] s"


@pytest.mark.parametrize(
    ("inputs", "results", "call"),
    [
        (X, "y", "Gelu (x)"),
        (X, "y", "QuickGelu <alpha = 1.5> (x)"),
        (f"{X}, float[32] b", "y", "BiasGelu (x, b)"),
        (f"{X}, float[32] b", "y", "FastGelu (x, b)"),
        (f"{X}, float[n, 2, 7] w", "y", "FusedMatMul <alpha = 0.5, transA = 1, transBatchB = 1> (x, w)"),
        (f"{X}, float[2, n, 32] s, float[32] g, float[32] b", 'y, "", "", z', "SkipLayerNormalization (x, s, g, b, g)"),
        (f"{X}, float[2, n, 32] s, float[32] g", 'y, "", "", z', "SkipSimplifiedLayerNormalization (x, s, g, g)"),
        (f"{X}, {PACKED}", "y", f"MatMulNBits <{BITS}> (x, w, s)"),
        (f"{X}, {PACKED}, uint8[5] zeros", "y", f"MatMulNBits <{BITS}> (x, w, s, zeros)"),
        (f"{X}, float[32, 96] w, float[96] b", "y", "Attention <num_heads = 2, unidirectional = 1> (x, w, b)"),
        (
            f"{X}, {KEYS}, float[96] b, float[1, 2, n, 5] a",
            "y",
            'MultiHeadAttention <num_heads = 2> (x, k, v, b, "", a)',
        ),
        (f"{X}, {KEYS}, {PAST}", "y, a, b", 'MultiHeadAttention <num_heads = 2> (x, k, v, "", "", "", pk, pv)'),
    ],
)
def test_a_fused_operator_gives_what_onnx_runtime_does(inputs, results, call, device):
    model = parse(inputs, f"{results} = com.microsoft.{call}", results.replace(' "",', ""))
    check(model, device, {"n": 4}, {"n": 2}, atol=5e-4)


def compare(model, device, **given):
    harness.assert_matches_reference(model, [feed_for(model, {"n": 4}) | given], device, atol=5e-4)


def test_the_simplified_norm_is_in_the_standard_domain(device):
    compare(parse(f"{X}, float[32] g", "y = SimplifiedLayerNormalization <epsilon = 0.1> (x, g)"), device)


@pytest.mark.parametrize("mask", [[3, 4], [[1, 0, 1, 1], [1, 1, 0, 0]]])
def test_a_padding_mask_holds_lengths_or_flags(mask, device):
    inputs = f"{X}, float[32, 96] w, float[96] b, int32{list(np.shape(mask))} m"
    compare(parse(inputs, "y = com.microsoft.Attention <num_heads = 4> (x, w, b, m)"), device, m=np.int32(mask))


@pytest.mark.parametrize("places", [[3], [[0, 1, 2, 3], [9, 7, 5, 3]]])
def test_rotary_positions_are_a_start_or_a_table(places, device):
    model = parse(
        f"{X}, int64{list(np.shape(places))} p, {TABLES}", "y = com.microsoft.RotaryEmbedding (x, p, cos, sin)"
    )
    compare(model, device, p=np.int64(places))


def test_embeddings_are_summed_and_normalized(device):
    inputs = "int32[2, 3] i, int32[2, 3] m, float[9, 8] words, float[5, 8] places, float[2, 8] kinds, float[8] g"
    model = parse(inputs, "y, z = com.microsoft.EmbedLayerNormalization (i, m, words, places, kinds, g, g, m)", "y, z")
    compare(model, device, i=np.int32([[8, 0, 3], [1, 1, 5]]), m=np.int32([[1, 1, 0], [1, 0, 0]]))


@pytest.mark.parametrize(("tokens", "past", "window"), [(4, 0, -1), (1, 3, -1), (4, 3, 2)])
def test_grouped_queries_attend_to_a_growing_cache(tokens, past, window, device):
    fresh = f"float[1, {tokens}, 64] q, float[1, {tokens}, 32] k, float[1, {tokens}, 32] v"
    inputs = f"{fresh}, float[1, 2, {past}, 16] pk, float[1, 2, {past}, 16] pv, int32[1] last, int32 total, {TABLES}"
    options = f"num_heads = 4, kv_num_heads = 2, do_rotary = 1, local_window_size = {window}"
    body = f"y, a, b = com.microsoft.GroupQueryAttention <{options}> (q, k, v, pk, pv, last, total, cos, sin)"
    compare(parse(inputs, body, "y, a, b"), device, last=np.int32([past + tokens - 1]), total=np.int32(past + tokens))
