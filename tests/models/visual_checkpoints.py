"""Small seeded checkpoints of every visual family, with the image processor settings of the published ones."""

import re

import torch
import transformers as hf

from seeding import seeded_tensor

# The width of the language model, and so of the embeddings.
WIDTH = 48
HALF = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
TEXT = {
    "hidden_size": WIDTH,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "vocab_size": 16,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
QWEN_TEXT = {**TEXT, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [4, 4, 4]}}
# Takes the last MLP's output to several times the largest FP16 number, as in Qwen2.5-VL-3B.
OVERFLOW_GAIN = 2e5


def square(side):
    return {"height": side, "width": side}


def tower(image_size, patch_size, layers=2, **others):
    shape = {"hidden_size": 48, "intermediate_size": 72, "num_attention_heads": 2, "num_hidden_layers": layers}
    return {**shape, "image_size": image_size, "patch_size": patch_size, **others}


def qwen2_vl():
    vision = {"depth": 2, "embed_dim": 48, "hidden_size": WIDTH, "mlp_ratio": 2, "num_heads": 2}
    config = hf.Qwen2VLConfig(text_config=QWEN_TEXT, vision_config=vision)
    return hf.Qwen2VLForConditionalGeneration(config), hf.Qwen2VLImageProcessor()


def qwen2_5_vl():
    vision = {"depth": 3, "hidden_size": 80, "intermediate_size": 108, "num_heads": 2, "out_hidden_size": WIDTH}
    config = hf.Qwen2_5_VLConfig(text_config=QWEN_TEXT, vision_config={**vision, "fullatt_block_indexes": [1]})
    return hf.Qwen2_5_VLForConditionalGeneration(config), hf.Qwen2VLImageProcessor()


def qwen3_vl():
    vision = {"depth": 4, "hidden_size": 48, "intermediate_size": 72, "num_heads": 3, "out_hidden_size": WIDTH}
    vision |= {"num_position_embeddings": 144, "deepstack_visual_indexes": [0, 1, 2]}
    config = hf.Qwen3VLConfig(text_config={**QWEN_TEXT, "head_dim": 24}, vision_config=vision)
    return hf.Qwen3VLForConditionalGeneration(config), hf.Qwen2VLImageProcessor(patch_size=16, **HALF)


def internvl():
    vision = tower([448, 448], [14, 14], attention_bias=True)
    config = hf.InternVLConfig(text_config={**TEXT, "model_type": "qwen2"}, vision_config=vision)
    return hf.InternVLForConditionalGeneration(config), hf.GotOcr2ImageProcessor(size=square(448), **IMAGENET)


def phi4mm():
    audio = {"hidden_size": 16, "intermediate_size": 16, "num_blocks": 1, "num_attention_heads": 2}
    audio |= {"nemo_conv_channels": 16, "ext_pw_out_channel": 16, "depthwise_separable_out_channel": 16}
    config = hf.Phi4MultimodalConfig(**TEXT, vision_config=tower(448, 14, layers=3), audio_config=audio)
    return hf.Phi4MultimodalForCausalLM(config), hf.Phi4MultimodalImageProcessor()


def clip():
    config = hf.CLIPConfig(text_config=TEXT, vision_config=tower(224, 16), projection_dim=32)
    return hf.CLIPModel(config), hf.CLIPImageProcessor()


def siglip():
    # As in so400m, the patches don't divide the image.
    config = hf.SiglipConfig(text_config=TEXT, vision_config=tower(192, 14))
    return hf.SiglipModel(config), hf.SiglipImageProcessor(size=square(192))


def dinov2():
    processor = hf.BitImageProcessor(size={"shortest_edge": 256}, crop_size=square(224), **IMAGENET)
    return hf.Dinov2Model(hf.Dinov2Config(**tower(294, 14, mlp_ratio=2))), processor


def vit():
    return hf.ViTForImageClassification(hf.ViTConfig(**tower(224, 16))), hf.ViTImageProcessor()


def llava():
    vision = tower(168, 14, layers=3, model_type="clip_vision_model")
    config = hf.LlavaConfig(text_config={**TEXT, "model_type": "llama"}, vision_config=vision)
    processor = hf.CLIPImageProcessor(size={"shortest_edge": 168}, crop_size=square(168))
    return hf.LlavaForConditionalGeneration(config), processor


def gemma3():
    vision = tower(224, 14, vision_use_head=False)
    config = hf.Gemma3Config(text_config={**TEXT, "head_dim": 24}, vision_config=vision, mm_tokens_per_image=16)
    return hf.Gemma3ForConditionalGeneration(config), hf.Gemma3ImageProcessor(size=square(224))


def smolvlm():
    config = hf.SmolVLMConfig(text_config={**TEXT, "model_type": "llama"}, vision_config=tower(128, 16), pad_token_id=0)
    processor = hf.SmolVLMImageProcessor(size={"longest_edge": 512}, max_image_size={"longest_edge": 128})
    return hf.SmolVLMForConditionalGeneration(config), processor


FAMILIES = (qwen2_vl, qwen2_5_vl, qwen3_vl, internvl, phi4mm, clip, siglip, dinov2, vit, llava, gemma3, smolvlm)
SEEDED = {family.__name__: family for family in FAMILIES} | {"qwen2_5_vl_overflow": qwen2_5_vl}


@torch.no_grad()
def write_checkpoint(name, folder, **options):
    """Saves the whole model, language model included, and returns it with its processor."""
    model, processor = SEEDED[name]()
    for key, tensor in model.named_parameters():
        if not re.search(r"text_model|language_model|audio|logit_", key):
            tensor.copy_(seeded_tensor(key, tensor.shape, "cpu"))
    if name.endswith("overflow"):
        model.model.visual.blocks[-1].mlp.down_proj.weight *= OVERFLOW_GAIN
    model.save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return model.eval(), processor
