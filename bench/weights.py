"""Takes the weights out of an exported graph, and puts another set of weights back.

The exporter renames, transposes and folds parameters. So each initializer is recognised by its values among the forms
that a parameter can take, and the stripped graph keeps the name of that form in the initializer's doc string.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

import onnx
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

WEIGHT_FILE = "weights.bin"
ALIGNMENT = 64
# Smaller floating-point constants are the architecture's, such as scales and epsilons.
SMALLEST_WEIGHT = 8


def normalised_convolutions(model: nn.Module) -> Iterator[tuple[str, str, nn.Conv2d]]:
    """Yields the names of each convolution and of the batch norm that follows it, and the two folded into one."""
    for (first_name, first), (second_name, second) in pairwise(model.named_modules()):
        if isinstance(first, nn.Conv2d) and isinstance(second, nn.BatchNorm2d):
            yield first_name, second_name, fuse_conv_bn_eval(first, second)


def _forms(model: nn.Module) -> dict[str, torch.Tensor]:
    forms = dict(model.named_parameters())
    for name, tensor in model.named_parameters():
        if tensor.dim() == 2:
            forms[f"{name}:transposed"] = tensor.t()
        elif tensor.dim() == 3 and tensor.shape[1] > 1:
            # A position table that gets resized is split into the class token's row and the patches' rows.
            forms |= {f"{name}:first row": tensor[0, 0], f"{name}:other rows": tensor[0, 1:]}
    for name, _, folded in normalised_convolutions(model):
        forms |= {f"{name}.weight:folded": folded.weight, f"{name}.bias:folded": folded.bias}
    return forms


def _same_values(values: torch.Tensor) -> Callable[[torch.Tensor], bool]:
    def close(left: torch.Tensor, right: torch.Tensor) -> bool:
        return bool(torch.allclose(left, right, rtol=1e-4, atol=1e-6))

    flat = values.flatten()
    # The first value rules out nearly every candidate without the cost of transposing it.
    return lambda form: (
        form.numel() == flat.numel() and close(form[(0,) * form.dim()], flat[0]) and close(form.flatten(), flat)
    )


def _is_weight(tensor: onnx.TensorProto) -> bool:
    return bool(tensor.data_type == onnx.TensorProto.FLOAT and torch.Size(tensor.dims).numel() >= SMALLEST_WEIGHT)


def strip(graph: onnx.ModelProto, model: nn.Module) -> None:
    """`graph` must be the export of `model`, whose parameters must all differ from each other."""
    for node in graph.graph.node:
        if any(_is_weight(attribute.t) for attribute in node.attribute):
            raise ValueError(f"node '{node.name}' holds a weight as an attribute, where it can't be replaced")
    forms = _forms(model)
    for tensor in filter(_is_weight, graph.graph.initializer):
        same = _same_values(torch.tensor(onnx.numpy_helper.to_array(tensor)))
        matches = [name for name, form in forms.items() if same(form)]
        if len(matches) != 1:
            raise ValueError(f"initializer '{tensor.name}' must match one form of a parameter, but matches {matches}")
        tensor.doc_string = matches[0]
        tensor.ClearField("raw_data")


def fill(stripped: Path, model: nn.Module, destination: Path) -> None:
    """Writes the graph with `model`'s weights in an external data file. The graph appears last, and whole."""
    graph, forms = onnx.load(stripped), _forms(model)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with (destination.parent / WEIGHT_FILE).open("wb") as file:
        for tensor in filter(_is_weight, graph.graph.initializer):
            form = forms.get(tensor.doc_string)
            if form is None or form.numel() != torch.Size(tensor.dims).numel():
                raise ValueError(
                    f"{stripped} needs '{tensor.doc_string}' of shape {list(tensor.dims)}, which the model lacks; "
                    "run `python bench/export.py` with this version of transformers"
                )
            file.write(bytes(-file.tell() % ALIGNMENT))
            offset = file.tell()
            length = file.write(form.detach().contiguous().cpu().numpy())
            tensor.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": WEIGHT_FILE, "offset": offset, "length": length}.items():
                tensor.external_data.add(key=key, value=str(value))
    partial = destination.with_suffix(".partial")
    partial.write_bytes(graph.SerializeToString())
    partial.replace(destination)
