"""Drives the `tenon` program, which the TENON environment variable names, from Python."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
TIMEOUT_SECONDS = 300.0

Arrays = Mapping[str, np.ndarray]


class TenonError(RuntimeError):
    """The program is missing, failed, hung or printed something unexpected."""


@dataclass(frozen=True)
class Timing:
    median_ms: float
    report: str


@dataclass(frozen=True)
class Limits:
    """A visual engine's limits, in image tokens."""

    least: int
    most: int
    per_image: int

    @property
    def flags(self) -> list[str]:
        names = ("minImageTokens", "maxImageTokens", "maxImageTokensPerImage")
        return [f"--{name}={value}" for name, value in zip(names, astuple(self), strict=True)]


@dataclass(frozen=True)
class Embedding:
    """What `tenon embed` wrote and printed. `further` has the outputs after the first, by name."""

    tokens: np.ndarray
    further: Arrays
    images: list[dict[str, Any]]
    seconds: float
    # With starting the program and loading the engine.
    process_seconds: float


def gpu_present() -> bool:
    try:
        return subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=60).returncode == 0
    except OSError:
        return False


def program() -> Path:
    path = Path(os.environ.get("TENON", ROOT / "build/bin/tenon")).absolute()
    if not path.is_file():
        raise TenonError(f"{path} does not exist; run `make`, or set TENON to the program's path")
    return path


def call(*arguments: str | Path, timeout: float) -> subprocess.CompletedProcess[str]:
    command = [str(word) for word in (program(), *arguments)]
    try:
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout)
    except subprocess.TimeoutExpired as error:
        raise TenonError(f"`{' '.join(command)}` was stopped after {error.timeout:.0f} s") from None
    if result.returncode != 0:
        raise TenonError(f"`{' '.join(command)}` ended with status {result.returncode}:\n{result.stderr[-3000:]}")
    return result


def format_shapes(shapes: Mapping[str, Sequence[int]]) -> str:
    return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in shapes.items())


def shapes_of(inputs: Arrays) -> str:
    return format_shapes({name: array.shape for name, array in inputs.items()})


def _save(inputs: Arrays, folder: str) -> list[str]:
    for name, array in inputs.items():
        np.save(f"{folder}/{name}.npy", np.ascontiguousarray(array))
    return [f"{name}:{folder}/{name}.npy" for name in inputs]


def build(model: Path, engine: Path, *flags: str, timeout: float = TIMEOUT_SECONDS) -> Path:
    call("build", model, "-o", engine, *flags, timeout=timeout)
    return engine


def run(engine: Path, inputs: Arrays, *flags: str, timeout: float = TIMEOUT_SECONDS) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        call("run", engine, "--outputDir", folder, *flags, "--inputs", *_save(inputs, folder), timeout=timeout)
        count = len(list(Path(folder).glob("output_*.npy")))
        return [np.load(f"{folder}/output_{index}.npy") for index in range(count)]


def bench(engine: Path, inputs: Arrays, *flags: str, timeout: float = TIMEOUT_SECONDS) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        files = ",".join(_save(inputs, folder))
        result = call(
            "bench", engine, f"--shapes={shapes_of(inputs)}", f"--loadInputs={files}", *flags, timeout=timeout
        )
    median = re.search(r"^\s*Latency:.*?median = (\S+) ms", result.stdout, re.MULTILINE)
    if not median:
        raise TenonError(f"`tenon bench` printed no Latency line:\n{result.stdout[-3000:]}")
    return Timing(float(median[1]), result.stderr + result.stdout)


def visual_build(folder: Path, engine: Path, limits: Limits, *flags: str, timeout: float = TIMEOUT_SECONDS) -> Path:
    call("visual-build", "--onnxDir", folder, "--engineDir", engine, *limits.flags, *flags, timeout=timeout)
    return engine


def embed(engine: Path, images: Sequence[Path], *flags: str, timeout: float = TIMEOUT_SECONDS) -> Embedding:
    with tempfile.TemporaryDirectory() as folder:
        output, start = Path(folder) / "out.npy", time.perf_counter()
        result = call("embed", "--engineDir", engine, *images, "-o", output, "--json", *flags, timeout=timeout)
        process_seconds = time.perf_counter() - start
        further = {path.stem.removeprefix("out."): np.load(path) for path in Path(folder).glob("out.*.npy")}
        report = json.loads(result.stdout)
        return Embedding(np.load(output), further, report["images"], report["seconds"], process_seconds)
