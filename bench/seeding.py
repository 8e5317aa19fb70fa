"""Seeded inputs, and weights that act like trained ones: peaked attention, outlier channels, no trivial bias."""

import math
import re
import zlib
from collections.abc import Callable, Sequence

import torch

from signatures import TEXT_INPUTS, Signature

# Queries and keys both get this gain, so the attention scores have a deviation of about its square.
SCORE_GAIN = 2.1
# Keeps each branch smaller than the residual stream. Otherwise a deep random network is chaotic, and no 16-bit
# implementation can follow FP32.
BRANCH_GAIN = 0.4
OUTLIER_CHANNELS = (3, 17, 42)
TOKEN_IDS = 120
ROPE_THETA = 10000.0

Shaper = Callable[[torch.Tensor], torch.Tensor]


def _matrix(gain: float) -> Shaper:
    return lambda noise: noise * (gain / math.sqrt(noise[0].numel()))


def _near(centre: float, deviation: float) -> Shaper:
    return lambda noise: centre + noise.clamp(-3, 3) * deviation


def _with_outliers(noise: torch.Tensor) -> torch.Tensor:
    """The outliers take the same share of the energy at any width, so they never hide the other channels."""
    noise[..., OUTLIER_CHANNELS] = math.sqrt(noise.shape[-1]) * (1 + 0.1 * noise[..., OUTLIER_CHANNELS])
    return noise * 0.7


def _packed_qkv(noise: torch.Tensor) -> torch.Tensor:
    noise[: len(noise) * 2 // 3] *= SCORE_GAIN
    return _matrix(1)(noise)


def _matrix_with_outliers(noise: torch.Tensor) -> torch.Tensor:
    """For a model without a position table, whose outliers have to come from its first layer."""
    noise[list(OUTLIER_CHANNELS)] *= 0.5 * math.sqrt(len(noise))
    return _matrix(1)(noise)


def _rope_frequencies(noise: torch.Tensor) -> torch.Tensor:
    return ROPE_THETA ** (-torch.arange(len(noise), device=noise.device) / len(noise))


# The first pattern found in a tensor's name turns unit normal noise into its values.
RULES: list[tuple[str, Shaper]] = [
    (r"inv_freq$", _rope_frequencies),
    (r"running_var$", _near(1, 0.2)),
    (r"(bias|running_mean)$", _near(0, 0.1)),
    (r"layer\.2\.normalization\.weight$", _near(BRANCH_GAIN, 0.05)),
    (r"(?i)(norm\w*\.weight|ln_q\.weight|lambda(1|_[12])|features.*\.1\.weight)$", _near(1, 0.15)),
    (r"position_embedding|pos_embed", _with_outliers),
    (r"(cls_token|mask_token|class_embedding|probe|extensor|(word|token_type)_embeddings\.weight)$", _near(0, 1)),
    (r"(q_proj|k_proj|query|key)\.weight$", _matrix(SCORE_GAIN)),
    (r"patch_embed\.proj\.weight$", _matrix_with_outliers),
    (r"qkv\.weight$", _packed_qkv),
    (r"(o_proj|out_proj|attn\.proj|projection_layer|down_proj|fc2|output\.dense)\.weight$", _matrix(BRANCH_GAIN)),
    (r"(convolution|features.*\.0)\.weight$", _matrix(math.sqrt(2))),
    (r"weight$", _matrix(1)),
]


def seeded_tensor(name: str, shape: torch.Size, device: str) -> torch.Tensor:
    """Depends only on its arguments, so every process that asks for a weight gets the same one."""
    generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
    for pattern, shaper in RULES:
        if re.search(pattern, name):
            return shaper(torch.randn(shape, generator=generator, device=device))
    raise ValueError(f"no rule says how to seed '{name}'; add one to RULES in {__file__}")


def seeded(construct: Callable[[], torch.nn.Module], device: str = "cpu") -> torch.nn.Module:
    """Constructs a model without initialising it, then gives it seeded weights on `device`."""
    with torch.device("meta"):
        model = construct()
    model.to_empty(device=device).eval().requires_grad_(False)
    for name, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if tensor.is_floating_point():
            tensor.copy_(seeded_tensor(name, tensor.shape, device))
        elif name.endswith("position_ids"):
            tensor.copy_(torch.arange(tensor.shape[-1]))
        else:
            tensor.zero_()
    return model


def seeded_inputs(signature: Signature, shape: Sequence[int], device: str = "cpu") -> dict[str, torch.Tensor]:
    """Images that differ in colour as well as in noise, or two-segment texts that are padded to different extents."""
    generator = torch.Generator().manual_seed(sum(shape))
    if tuple(signature.inputs) == TEXT_INPUTS:
        batch, length = shape
        positions = torch.arange(length)
        lengths = length - length // 16 - torch.arange(batch)[:, None] * length // (batch + 1)
        values = [
            torch.randint(TOKEN_IDS, (batch, length), generator=generator),
            (positions < lengths).long(),
            (positions >= lengths // 2).long(),
        ]
    else:
        colours = 0.3 * torch.randn(*shape[:2], 1, 1, generator=generator)
        values = [torch.randn(*shape, generator=generator) + colours]
    return {name: value.to(device) for name, value in zip(signature.inputs, values, strict=True)}
