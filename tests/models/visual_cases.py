"""The ONNX folders that the visual tests build, and their cache with transformers' results in build/visual.

`PYTHONPATH=bench:python python tests/models/visual_cases.py [CASE...]` fills the cache. With a full cache the tests
import neither PyTorch nor transformers, so it can be carried to another machine.
"""

import contextlib
import fcntl
import hashlib
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tenon_cli import ROOT, Limits

CACHE = ROOT / "build/visual"
# Apart from the others because they are large.
PRETRAINED_CACHE = ROOT / "build/models/visual"
IMAGES = ("portrait.jpg", "landscape.png", "tiny.png", "huge.jpg")
# Fills its tiles, so that Phi-4-MM pads nothing.
TWO_TILES = "two_tiles.jpg"

# Each holds all the images in one run.
QWEN_LIMITS = Limits(8, 2048, 400)
TILE_LIMITS = Limits(256, 8192, 1792)
SMALL_LIMITS = Limits(4, 1280, 512)


@dataclass(frozen=True)
class Case:
    name: str
    limits: Limits
    # A key of SEEDED in visual_checkpoints.py, or a name on the hub.
    checkpoint: str
    # Set for a reconstruction of TensorRT Edge-LLM's FP16 export: its kind of attention node.
    generation: str = ""
    images: tuple = IMAGES

    @property
    def pretrained(self):
        return "/" in self.checkpoint

    @property
    def folder(self):
        return (PRETRAINED_CACHE if self.pretrained else CACHE) / self.name

    @property
    def image_paths(self):
        return [CACHE / "images" / name for name in self.images]


EXPORTS = [
    *(Case(name, QWEN_LIMITS, name) for name in ("qwen2_5_vl", "qwen2_vl", "qwen3_vl", "qwen2_5_vl_overflow")),
    *(Case(name, TILE_LIMITS, name) for name in ("internvl", "phi4mm")),
    *(Case(name, SMALL_LIMITS, name) for name in ("clip", "siglip", "dinov2", "vit", "llava", "gemma3", "smolvlm")),
    Case("smolvlm_masked", SMALL_LIMITS, "smolvlm"),
]
EDGE_LLM = [
    *(Case(f"qwen2_5_vl_fp16_{kind}", QWEN_LIMITS, "qwen2_5_vl_overflow", kind) for kind in ("a", "b_trt", "b", "c")),
    Case("qwen2_vl_fp16_a", QWEN_LIMITS, "qwen2_vl", "a"),
    Case("qwen3_vl_fp16_a", QWEN_LIMITS, "qwen3_vl", "a"),
    Case("internvl_fp16", TILE_LIMITS, "internvl", "plain"),
    Case("phi4mm_fp16", TILE_LIMITS, "phi4mm", "plain", (TWO_TILES,)),
]
PRETRAINED = [
    Case("vit_trained", SMALL_LIMITS, "google/vit-base-patch16-224"),
    Case("dinov2_trained", SMALL_LIMITS, "facebook/dinov2-small"),
    Case("siglip_trained", SMALL_LIMITS, "google/siglip-base-patch16-224"),
    Case("smolvlm_trained", Limits(64, 2176, 1088), "HuggingFaceTB/SmolVLM-256M-Instruct"),
]
CASES = {case.name: case for case in EXPORTS + EDGE_LLM + PRETRAINED}


def source_digest():
    """Changes with any code that the cache comes from."""
    sources = [*ROOT.glob("python/tenon_export/**/*.py"), *ROOT.glob("tests/models/visual_*.py")]
    files = [*sorted(sources), ROOT / "bench/seeding.py"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


@contextlib.contextmanager
def refreshed(folder):
    """Yields whether the folder was stale, and is now empty and to be filled. Other processes wait meanwhile."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.digest").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        stale = stamp.read() != source_digest() or not folder.exists()
        if stale:
            stamp.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        yield stale
        if stale:
            stamp.write(source_digest())


def ensure(case):
    """Makes the case's images, ONNX folder and expected.npz, unless they are up to date."""
    with refreshed(CACHE / "images") as stale:
        if stale:
            from visual_fixtures import write_images

            write_images(CACHE / "images")
    with refreshed(case.folder) as stale:
        if stale:
            from visual_fixtures import write_case

            write_case(case)


if __name__ == "__main__":
    for case in [CASES[name] for name in sys.argv[1:]] or EXPORTS + EDGE_LLM:
        ensure(case)
        print(case.folder, flush=True)
