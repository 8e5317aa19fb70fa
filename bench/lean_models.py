"""PyTorch's best case for each architecture: packed QKV, folded batch norms, and patches embedded by a matrix product.

Each function takes the transformers model and gives a module with the same weights, inputs and outputs.
"""

import copy
from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional

from lean_parts import ROW_MULTIPLE, linear
from lean_qwen import QwenEncoder
from weights import normalised_convolutions

MASKED_SCORE = -1e4
GELU_APPROXIMATIONS = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}


class Layer(nn.Module):
    """`paths` name the parts in `source`: query, key, value, output, MLP up, MLP down, and the two norms."""

    def __init__(self, source: nn.Module, paths: Sequence[str], model: nn.Module, norm_first: bool = True) -> None:
        super().__init__()
        *qkv, self.output, self.up, self.down, self.attention_norm, self.mlp_norm = map(source.get_submodule, paths)
        self.qkv = linear(torch.cat([part.weight for part in qkv]), torch.cat([part.bias for part in qkv]))
        self.heads = model.config.num_attention_heads
        self.approximation = GELU_APPROXIMATIONS[model.config.hidden_act]
        self.norm_first = norm_first
        self.gelu_in_epilogue = False

    def attend(self, x: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        batch, tokens, width = x.shape
        parts = self.qkv(x).view(batch, tokens, 3, self.heads, -1).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        attended = functional.scaled_dot_product_attention(query, key, value, attn_mask=bias)
        return self.output(attended.transpose(1, 2).reshape(batch, tokens, width))

    def mlp(self, x: torch.Tensor) -> torch.Tensor:
        if self.gelu_in_epilogue:
            hidden = torch._addmm_activation(self.up.bias, x.flatten(0, 1), self.up.weight.t(), use_gelu=True)
            return self.down(hidden).view(x.shape)
        return self.down(functional.gelu(self.up(x), approximate=self.approximation))

    def forward(self, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        if self.norm_first:
            x = x + self.attend(self.attention_norm(x), bias)
            return x + self.mlp(self.mlp_norm(x))
        x = self.attention_norm(x + self.attend(x, bias))
        return self.mlp_norm(x + self.mlp(x))


class VisionEncoder(nn.Module):
    def __init__(
        self,
        patches: nn.Conv2d,
        class_token: nn.Parameter | None,
        positions: nn.Parameter,
        layers: Sequence[Layer],
        norm: nn.Module,
    ) -> None:
        super().__init__()
        weight = patches.weight.flatten(1)
        self.patch, self.padding = patches.kernel_size[0], -weight.shape[1] % ROW_MULTIPLE
        self.embed = linear(functional.pad(weight, (0, self.padding)), patches.bias)
        self.class_token, self.positions = class_token, positions
        self.layers = nn.Sequential(*layers, norm)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        batch, channels, height, width = pixels.shape
        rows, columns = height // self.patch, width // self.patch
        x = pixels[:, :, : rows * self.patch, : columns * self.patch].to(self.positions.dtype)
        x = x.reshape(batch, channels, rows, self.patch, columns, self.patch).permute(0, 2, 4, 1, 3, 5)
        x = x.reshape(batch, rows * columns, -1)
        x = self.embed(functional.pad(x, (0, self.padding)) if self.padding else x)
        if self.class_token is not None:
            x = torch.cat((self.class_token.expand(batch, -1, -1), x), 1)
        return self.layers(x + self.positions).float()


class TextEncoder(nn.Module):
    def __init__(self, embeddings: nn.Module, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.words, self.types = embeddings.word_embeddings, embeddings.token_type_embeddings
        self.positions, self.norm = embeddings.position_embeddings.weight, embeddings.LayerNorm
        self.layers = nn.ModuleList(layers)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        tokens = ids.shape[1]
        x = self.norm(self.words(ids) + self.types(types) + self.positions[:tokens])
        bias = ((1 - mask).to(x.dtype) * MASKED_SCORE)[:, None, None, :].expand(-1, -1, tokens, -1).contiguous()
        for layer in self.layers:
            x = layer(x, bias)
        return x.float()


class ResNet(nn.Module):
    def __init__(self, layers: nn.Sequential) -> None:
        super().__init__()
        self.layers = layers.to(memory_format=torch.channels_last)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        dtype = self.layers[0].embedder.convolution.weight.dtype
        return self.layers(pixels.to(dtype, memory_format=torch.channels_last)).float()


def vit(model: nn.Module) -> nn.Module:
    paths = [f"attention.{part}_proj" for part in "qkvo"] + [
        "mlp.fc1",
        "mlp.fc2",
        "layernorm_before",
        "layernorm_after",
    ]
    layers = [Layer(layer, paths, model) for layer in model.layers]
    start = model.embeddings
    patches = start.patch_embeddings.projection
    return VisionEncoder(patches, start.cls_token, start.position_embeddings, layers, model.layernorm)


def siglip(model: nn.Module) -> nn.Module:
    paths = [f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
    paths += ["mlp.fc1", "mlp.fc2", "layer_norm1", "layer_norm2"]
    layers = [Layer(layer, paths, model) for layer in model.encoder.layers]
    start = model.embeddings
    return VisionEncoder(start.patch_embedding, None, start.position_embedding.weight, layers, model.post_layernorm)


def internvit(model: nn.Module) -> nn.Module:
    paths = [f"attention.{part}" for part in ("q_proj", "k_proj", "v_proj", "projection_layer")]
    paths += ["mlp.fc1", "mlp.fc2", "layernorm_before", "layernorm_after"]
    layers = []
    for source in model.encoder.layer:
        layers.append(layer := Layer(source, paths, model))
        for branch, scale in ((layer.output, source.lambda_1), (layer.down, source.lambda_2)):
            branch.weight *= scale[:, None]
            branch.bias *= scale
    start = model.embeddings
    patches = start.patch_embeddings.projection
    return VisionEncoder(patches, start.cls_token, start.position_embeddings, layers, model.layernorm)


def bert(model: nn.Module) -> nn.Module:
    paths = [f"attention.self.{part}" for part in ("query", "key", "value")]
    paths += ["attention.output.dense", "intermediate.dense", "output.dense"]
    paths += ["attention.output.LayerNorm", "output.LayerNorm"]
    return TextEncoder(model.embeddings, [Layer(layer, paths, model, False) for layer in model.encoder.layer])


def resnet(model: nn.Module) -> nn.Module:
    body = model.resnet
    layers = nn.Sequential(body.embedder, *body.encoder.stages, body.pooler, model.classifier)
    for convolution, norm, folded in list(normalised_convolutions(layers)):
        layers.set_submodule(convolution, folded)
        layers.set_submodule(norm, nn.Identity())
    return ResNet(layers)


FAMILIES = {"vit": vit, "siglip": siglip, "internvit": internvit, "qwen": QwenEncoder, "bert": bert, "resnet": resnet}


def lean(family: str, model: nn.Module, dtype: torch.dtype, gelu_in_epilogue: bool = False) -> nn.Module:
    """Leaves `model` as it was."""
    result = FAMILIES[family](copy.deepcopy(model))
    for layer in result.modules():
        if isinstance(layer, Layer):
            layer.gelu_in_epilogue = gelu_in_epilogue
    return result.to(dtype).eval().requires_grad_(False)
