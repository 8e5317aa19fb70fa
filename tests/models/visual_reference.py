"""What transformers' own processor and model give for one image. Nothing here comes from the exporter.

Each function returns the grid, and the outputs as [tokens, width] with the embedding first.
"""

import torch

TILE_TOKENS = 256


def qwen(model, processor, image, limits):
    token_area = (processor.patch_size * processor.merge_size) ** 2
    size = {"shortest_edge": limits.least * token_area, "longest_edge": limits.per_image * token_area}
    batch = processor(image, size=size, return_tensors="pt")
    result = model.visual(batch.pixel_values, grid_thw=batch.image_grid_thw)
    return batch.image_grid_thw[0].tolist(), [result.pooler_output, *result.get("deepstack_features", [])]


def tile_count(tokens):
    """One tile's worth of the limit goes to the thumbnail."""
    return max(1, tokens // TILE_TOKENS - 1)


def internvl(model, processor, image, limits):
    from transformers.models.got_ocr2.image_processing_got_ocr2 import get_optimal_tiled_canvas

    least, most = tile_count(limits.least), tile_count(limits.per_image)
    batch = processor(image, crop_to_patches=True, min_patches=least, max_patches=most, return_tensors="pt")
    columns, rows = get_optimal_tiled_canvas((image.height, image.width), batch.pixel_values.shape[2:], least, most)
    return [1, rows, columns], [model.get_image_features(pixel_values=batch.pixel_values).pooler_output]


def phi4mm(model, processor, image, limits):
    batch = processor(image, dynamic_hd=tile_count(limits.per_image), return_tensors="pt")
    vision, count = model.embed_tokens_extend.image_embed, int(batch.num_img_tokens[0])
    features = vision(
        torch.full((1, count), model.config.vision_config.image_token_id),
        torch.zeros(1, count, model.config.hidden_size),
        batch.image_pixel_values,
        batch.image_sizes,
        batch.image_attention_mask,
    )
    return [1, *(batch.image_sizes[0] // vision.crop_size).tolist()], [features]


def smolvlm(model, processor, image, _):
    batch = processor([[image]], return_row_col_info=True, return_tensors="pt")
    features = model.get_image_features(batch.pixel_values, batch.pixel_attention_mask).pooler_output
    return [1, max(1, int(batch.rows[0][0])), max(1, int(batch.cols[0][0]))], list(
        features[None] if torch.is_tensor(features) else features
    )


def fixed_size(outputs_of):
    def reference(model, processor, image, _):
        pixels = processor(image, return_tensors="pt").pixel_values
        patch = getattr(model.config, "vision_config", model.config).patch_size
        return [1, pixels.shape[2] // patch, pixels.shape[3] // patch], outputs_of(model, pixels)

    return reference


def tokens_and_pooled(result):
    return [result.last_hidden_state, result.pooler_output]


contrastive = fixed_size(lambda model, pixels: tokens_and_pooled(model.get_image_features(pixel_values=pixels)))
projected = fixed_size(lambda model, pixels: [model.get_image_features(pixel_values=pixels).pooler_output[0]])

REFERENCES = {
    "qwen2_vl": qwen,
    "qwen2_5_vl": qwen,
    "qwen3_vl": qwen,
    "internvl": internvl,
    "phi4_multimodal": phi4mm,
    "clip": contrastive,
    "siglip": contrastive,
    "dinov2": fixed_size(lambda model, pixels: tokens_and_pooled(model(pixels))),
    "vit": fixed_size(lambda model, pixels: [model(pixels).last_hidden_state]),
    "llava": projected,
    "gemma3": projected,
    "smolvlm": smolvlm,
    "idefics3": smolvlm,
}


@torch.no_grad()
def reference(model, processor, image, limits):
    grid, outputs = REFERENCES[model.config.model_type](model, processor, image, limits)
    return grid, [output.reshape(-1, output.shape[-1]).numpy() for output in outputs]
