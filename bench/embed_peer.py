"""The end-to-end peer: transformers' own processor and model, with threads that load images ahead of the device."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from seeding import seeded
from tenon_cli import Limits
from workloads import Model

BATCH = 8

Loaded = tuple[torch.Tensor, torch.Tensor]


class Peer:
    """Writes the model's two configuration files into `folder`. The images need to exist only for the methods."""

    def __init__(
        self,
        model: Model,
        limits: Limits,
        paths: Sequence[Path],
        checked: slice,
        folder: Path,
        device: str,
        torch_type: str,
        threads: int,
    ) -> None:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
        self.paths, self.checked, self.device, self.dtype = paths, checked, device, getattr(torch, torch_type)
        self.module = seeded(model.construct, device)
        # On a GPU the cores belong to the loading threads, each of which works on an image of its own.
        torch.set_num_threads(1 if device == "cuda" else threads)
        self.pool = ThreadPoolExecutor(max(1, threads - 1))
        config = self.module.config
        area = (config.patch_size * config.spatial_merge_size) ** 2
        size = {"shortest_edge": limits.least * area, "longest_edge": limits.per_image * area}
        self.processor = transformers.Qwen2VLImageProcessor(size=size)
        self.grids: list[list[int]] = []
        self.embeddings: list[torch.Tensor] = []

        folder.mkdir(parents=True, exist_ok=True)
        self.processor.to_json_file(folder / "preprocessor_config.json")
        (folder / "config.json").write_text(json.dumps({"model_type": "qwen2_5_vl", "vision_config": config.to_dict()}))

    def _load(self, path: Path) -> Loaded:
        with Image.open(path) as image:
            batch = self.processor(image.convert("RGB"), return_tensors="pt")
        patches = batch.pixel_values.to(self.module.dtype)
        return patches.pin_memory() if self.device == "cuda" else patches, batch.image_grid_thw

    def _run(self, paths: Sequence[Path]) -> float:
        start = time.perf_counter()
        self.grids, self.embeddings = [], []
        loads = [self.pool.submit(self._load, path) for path in paths]
        while loads:
            patches, grids = zip(*(load.result() for load in loads[:BATCH]), strict=True)
            del loads[:BATCH]
            packed = torch.cat([part.to(self.device, non_blocking=True) for part in patches])
            self.grids += torch.cat(grids).tolist()
            self.embeddings.append(self.module(packed, grid_thw=torch.cat(grids).to(self.device)).pooler_output)
        if self.device == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def reference(self) -> np.ndarray:
        """The checked images' embeddings in FP32. Afterwards the model is in the timed precision, and warm."""
        self._run(self.paths[self.checked])
        result = torch.cat(self.embeddings).cpu().numpy()
        # Buffers stay in FP32, as from_pretrained leaves them.
        for parameter in self.module.parameters():
            parameter.data = parameter.data.to(self.dtype)
        self._run(self.paths[self.checked])
        return result

    def time(self) -> float:
        """Seconds from the file names to embeddings on the device."""
        return self._run(self.paths)

    def outputs(self) -> tuple[list[list[int]], np.ndarray]:
        """Every image's grid and the checked images' embeddings, from the timed run."""
        counts = [rows * columns // self.module.spatial_merge_unit for _, rows, columns in self.grids]
        return self.grids, torch.cat(torch.cat(self.embeddings).split(counts)[self.checked]).float().cpu().numpy()
