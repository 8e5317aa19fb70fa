"""Writes the JPEG files for the end-to-end benchmark: seeded crops of photographs, in sizes and shapes that vary."""

import importlib.util
import random
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from tenon_cli import ROOT

# The colour photographs that come inside scikit-image's package.
SCIKIT_IMAGE = (
    "astronaut.png chelsea.png coffee.png hubble_deep_field.jpg ihc.png motorcycle_left.png retina.jpg rocket.jpg"
)
# Where Debian's packages put wallpapers, and a place for copies that travel with the tree.
WALLPAPER_FOLDERS = (Path("/usr/share/backgrounds"), Path("/usr/share/wallpapers"), ROOT / "build/bench/wallpapers")
MOST_WALLPAPERS = 8
# Each side of a crop is at least this share of the photograph's.
SMALLEST_SHARE = 0.35
QUALITY = 90


def sources() -> list[Path]:
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        raise FileNotFoundError("the photographs come from scikit-image, which is not installed")
    wallpapers = sorted(path for folder in WALLPAPER_FOLDERS for path in folder.rglob("*.jpg"))
    return [Path(package.origin).parent / "data" / name for name in SCIKIT_IMAGE.split()] + wallpapers[:MOST_WALLPAPERS]


def write_crops(photographs: Sequence[Path], paths: Sequence[Path]) -> None:
    def write(index: int) -> None:
        image, choose = images[index % len(images)], random.Random(index)
        width, height = (round(side * choose.uniform(SMALLEST_SHARE, 1)) for side in image.size)
        left, top = choose.randint(0, image.width - width), choose.randint(0, image.height - height)
        paths[index].parent.mkdir(parents=True, exist_ok=True)
        image.crop((left, top, left + width, top + height)).save(paths[index], quality=QUALITY)

    with ThreadPoolExecutor() as pool:
        images = list(pool.map(lambda path: Image.open(path).convert("RGB"), photographs))
        list(pool.map(write, range(len(paths))))
