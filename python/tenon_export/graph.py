"""Traces an encoder into an ONNX graph, and writes it with its weights in one external file."""

import io
import warnings
from pathlib import Path

import onnx
import torch

from .encoder import Encoder

OPSET = 17
ALIGNMENT = 64


def trace(encoder: Encoder) -> onnx.ModelProto:
    """Each weight is an initializer that has its parameter's name and no data, so a model's size is no obstacle."""
    example, file = encoder.probe(second=False).inputs, io.BytesIO()
    interface = {**encoder.inputs, **encoder.outputs}
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            encoder.eval(),
            tuple(example[name] for name in encoder.inputs),
            file,
            input_names=list(encoder.inputs),
            output_names=list(encoder.outputs),
            dynamic_axes={name: dict(axes) for name, axes in interface.items()},
            opset_version=OPSET,
            dynamo=False,
            export_params=False,
            do_constant_folding=False,
        )
    model = onnx.load_from_string(file.getvalue())
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    for value in [value for value in graph.input if value.name not in encoder.inputs]:
        graph.input.remove(value)
        if value.name in used:
            kind = value.type.tensor_type
            graph.initializer.add(name=value.name, data_type=kind.elem_type, dims=[d.dim_value for d in kind.shape.dim])
    return model


def save(model: onnx.ModelProto, encoder: Encoder, path: Path) -> None:
    """Writes `path`, and beside it the weights that the traced `model` names."""
    tensors = dict([*encoder.named_parameters(), *encoder.named_buffers()])
    location = f"{path.name}.data"
    with path.with_name(location).open("wb") as file:
        for initializer in model.graph.initializer:
            file.write(bytes(-file.tell() % ALIGNMENT))
            offset = file.tell()
            length = file.write(tensors[initializer.name].detach().contiguous().numpy())
            initializer.data_location = onnx.TensorProto.EXTERNAL
            for key, value in {"location": location, "offset": offset, "length": length}.items():
                initializer.external_data.add(key=key, value=str(value))
    path.write_bytes(model.SerializeToString())
