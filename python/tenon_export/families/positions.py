"""The position embeddings of SmolVLM and Phi-4-MM, which stretch over the part of a tile that isn't padding."""

import torch


def position_table(embeddings: torch.nn.Module) -> torch.Tensor:
    """Row n has the position, along one axis, of each patch in a tile of which n patches aren't padding.

    transformers rounds fractions to find these, so they are read from it and not computed a second time.
    """
    side = embeddings.num_patches_per_side
    pixels = embeddings.patch_embedding.weight.new_zeros(1, 3, *[side * embeddings.patch_size] * 2)
    rows = [torch.zeros(side, dtype=torch.long)]
    with embeddings.position_embedding.register_forward_pre_hook(lambda _, ids: rows.append(ids[0][0, :side])):
        for count in range(1, side + 1):
            embeddings(pixels, (torch.arange(side) < count).repeat(1, side, 1))
    return torch.stack(rows)


def embed_patches(
    embeddings: torch.nn.Module, pixels: torch.Tensor, rows: torch.Tensor, columns: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Gives the patches as [tiles, patches, width], and their position ids from those of the two axes."""
    ids = rows[:, :, None] * embeddings.num_patches_per_side + columns[:, None, :]
    return embeddings.patch_embedding(pixels).flatten(2).transpose(1, 2), ids.flatten(1)
