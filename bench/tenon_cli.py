"""Drives the `tenon` program, which the TENON environment variable names, from Python."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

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


def shapes_of(inputs: Arrays) -> str:
    return ",".join(f"{name}:{'x'.join(map(str, array.shape))}" for name, array in inputs.items())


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
