"""Reconstructs TensorRT Edge-LLM's FP16 exports from their documented form. None of these is NVIDIA's own file.

Qwen's attention comes in three generations: "a" is plain operators with a dense mask, "b" and "b_trt" are one plugin
node in either of its domains, and "c" is TensorRT's own attention node.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tenon_export import graph
from tenon_export.attention import DOMAIN, OPERATOR
from tenon_export.checkpoint import Checkpoint
from tenon_export.folder import write_folder

MASKS = {"cu_seqlens": "attention_mask", "cu_window_seqlens": "window_attention_mask"}
KEY_LENGTHS = {"cu_seqlens": "kv_lengths", "cu_window_seqlens": "kv_lengths_window"}


def keep_last_projection_in_fp32(tower):
    """The projection, the residual sum after it and the merger's norm form the FP32 island."""
    projection = tower.blocks[-1].mlp.down_proj.float()
    projection.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    tower.merger.mlp.register_forward_pre_hook(lambda _, inputs: inputs[0].half())


class Nodes(list):
    """The nodes that replace one plugin node."""

    def __init__(self, plugin):
        super().__init__()
        self.prefix = plugin.name

    def add(self, operator, *inputs, **attributes):
        name = f"{self.prefix}/{len(self)}"
        self.append(helper.make_node(operator, inputs, [f"{name}_output"], name, **attributes))
        return f"{name}_output"

    def constant(self, value):
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, np.float16)))


def dense_mask(nodes, query, key, value, offsets, head_size):
    query, key = nodes.add("Transpose", query, perm=[1, 0, 2]), nodes.add("Transpose", key, perm=[1, 2, 0])
    scores = nodes.add("Div", nodes.add("MatMul", query, key), nodes.constant(head_size**0.5))
    wide = nodes.add("Cast", nodes.add("Add", scores, MASKS[offsets]), to=TensorProto.FLOAT)
    weights = nodes.add("Cast", nodes.add("Softmax", wide, axis=-1), to=TensorProto.FLOAT16)
    attended = nodes.add("MatMul", weights, nodes.add("Transpose", value, perm=[1, 0, 2]))
    nodes.add("Transpose", attended, perm=[1, 0, 2])


def native(nodes, query, key, value, offsets, head_size):
    scaled = nodes.add("Mul", query, nodes.constant(head_size**-0.5))
    form = {"query_form": "packed_nhd", "kv_form": "packed_nhd", "causal_kind": "none", "TRT_decomposable": 0}
    nodes.add("TRT_Attention", scaled, key, value, "", offsets, KEY_LENGTHS[offsets], domain="trt", **form)


def replace_plugins(model, build):
    replaced = []
    for node in model.graph.node:
        if node.op_type != OPERATOR:
            replaced.append(node)
            continue
        nodes = Nodes(node)
        build(nodes, *node.input[:4], helper.get_node_attr_value(node, "head_size"))
        nodes[-1].output[0] = node.output[0]
        replaced += nodes
    del model.graph.node[:]
    model.graph.node.extend(replaced)


def replace_inputs(model, additions):
    """Declares the additions, and drops the inputs that no node reads."""
    used = {name for node in model.graph.node for name in node.input}
    inputs = [value for value in [*model.graph.input, *additions] if value.name in used]
    del model.graph.input[:]
    model.graph.input.extend(inputs)


def use_old_names(model):
    axes = {"total_tokens": "hw"}
    for value in model.graph.input:
        for dimension in value.type.tensor_type.shape.dim:
            if dimension.dim_param in axes:
                dimension.dim_param = axes[dimension.dim_param]
    for value in model.graph.output:
        value.name = value.name.replace("deepstack_features_", "deepstack_features.")
    for node in model.graph.node:
        node.output[:] = [name.replace("deepstack_features_", "deepstack_features.") for name in node.output]


def rewrite(model, generation):
    declare = helper.make_tensor_value_info
    if generation == "a":
        replace_plugins(model, dense_mask)
        replace_inputs(model, [declare(name, TensorProto.FLOAT16, [1, "hw", "hw"]) for name in MASKS.values()])
        use_old_names(model)
    elif generation == "c":
        replace_plugins(model, native)
        replace_inputs(model, [declare(name, TensorProto.INT32, [f"{name}_p1"]) for name in KEY_LENGTHS.values()])
    elif generation == "b_trt":
        for node in model.graph.node:
            node.domain = node.domain.replace(DOMAIN, "trt")
    domains = sorted({node.domain for node in model.graph.node} - {""})
    del model.opset_import[:]
    model.opset_import.extend([helper.make_opsetid("", graph.OPSET), *(helper.make_opsetid(d, 1) for d in domains)])


def write_edge_llm_folder(checkpoint_folder, generation, folder):
    checkpoint = Checkpoint(str(checkpoint_folder))
    encoder = checkpoint.load().half()
    if checkpoint.config.model_type == "qwen2_5_vl":
        keep_last_projection_in_fp32(encoder.tower)
    encoder.inputs = {name: axes for name, axes in encoder.inputs.items() if name != "patch_attention_mask"}
    model = graph.trace(encoder)
    rewrite(model, generation)
    if generation == "c":
        checkpoint.config.use_trt_native_vit_attn = True
    write_folder(model, encoder, checkpoint.config, folder)
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
