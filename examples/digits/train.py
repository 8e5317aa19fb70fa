"""Trains the demo's vision transformer, and writes model.onnx and images/*.png beside this file.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998),
from the UCI Machine Learning Repository, under CC BY 4.0. Needs torch, onnx, Pillow and scikit-learn.
"""

from pathlib import Path

import torch
from PIL import Image
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

FOLDER = Path(__file__).parent
SIDE, PATCH, FULL_INK, CLASSES = 8, 2, 16, 10
WIDTH, HEADS, LAYERS = 64, 4, 3
EPOCHS, BATCH, HELD_OUT = 60, 64, 360


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query, self.key, self.value, self.output = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 2 * WIDTH), nn.GELU(), nn.Linear(2 * WIDTH, WIDTH)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        batch, length, _ = tokens.shape
        normed = self.norm(tokens)
        query, key, value = (
            project(normed).view(batch, length, HEADS, WIDTH // HEADS).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(query, key, value, scale=(WIDTH // HEADS) ** -0.5)
        tokens = tokens + self.output(attended.transpose(1, 2).reshape(batch, length, WIDTH))
        return tokens + self.mlp(tokens)


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(1, WIDTH, PATCH, stride=PATCH)
        self.class_token = nn.Parameter(torch.randn(1, 1, WIDTH) * 0.3)
        self.positions = nn.Parameter(torch.randn(1, (SIDE // PATCH) ** 2 + 1, WIDTH) * 0.3)
        self.layers = nn.Sequential(*(Layer() for _ in range(LAYERS)))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, CLASSES))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        patches = self.patches(pixels).flatten(2).transpose(1, 2)
        tokens = torch.cat((self.class_token.expand(pixels.shape[0], -1, -1), patches), 1) + self.positions
        return self.head(self.layers(tokens)[:, 0])


def train(model: nn.Module, pixels: torch.Tensor, labels: torch.Tensor) -> None:
    batches = [batch for _ in range(EPOCHS) for batch in torch.randperm(len(labels)).split(BATCH)]
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=3e-3, total_steps=len(batches))
    for batch in batches:
        # With so few images, the model learns them by heart unless they are noisy.
        noisy = pixels[batch] + 0.15 * torch.randn_like(pixels[batch])
        optimizer.zero_grad()
        functional.cross_entropy(model(noisy), labels[batch], label_smoothing=0.05).backward()
        optimizer.step()
        schedule.step()
    model.eval().requires_grad_(False)


def write_samples(images: torch.Tensor, labels: torch.Tensor) -> None:
    """Writes the first image of each digit. Full ink becomes 240, which preprocessor_config.json scales to 1."""
    for digit in range(CLASSES):
        Image.fromarray((15 * images[labels == digit][0, 0]).byte().numpy()).save(FOLDER / f"images/{digit}.png")


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    digits = load_digits()
    images, labels = torch.tensor(digits.images).float().unsqueeze(1), torch.tensor(digits.target)
    pixels = images / FULL_INK
    held_out, training = torch.randperm(len(labels)).tensor_split([HELD_OUT])

    model = VisionTransformer()
    train(model, pixels[training], labels[training])
    correct = (model(pixels[held_out]).argmax(1) == labels[held_out]).sum()
    print(f"{correct} of {HELD_OUT} held-out digits are classified correctly")

    write_samples(images[held_out], labels[held_out])
    torch.onnx.export(
        model,
        (pixels[:2],),
        str(FOLDER / "model.onnx"),
        input_names=["pixels"],
        output_names=["logits"],
        dynamic_axes={"pixels": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
