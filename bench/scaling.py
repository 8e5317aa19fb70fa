"""What a wide range of sizes costs a Qwen2.5-VL engine: time on a small request, and memory as requests grow."""

import json
import math
import statistics
from pathlib import Path
from typing import Any

import numpy as np

import tenon_cli
import timing
from accuracy import compare
from measure import Settings
from tenon_cli import Limits
from workloads import Workload

ENGINE_FILE = "visual.engine"
CARRIER = "max_seqlen_carrier"


def _reference(workload: Workload, settings: Settings) -> tuple[dict[str, np.ndarray], list[np.ndarray]]:
    """The carrier has one element, as the runner gives it."""
    inputs, expected = workload.load_reference(settings.work)
    return inputs | {CARRIER: inputs[CARRIER][:1]}, expected


def compare_with_one_size(wide: Path, workload: Workload, settings: Settings) -> dict[str, Any]:
    """Builds an engine for the workload's size alone, and times the two in turn on that workload."""
    inputs, expected = _reference(workload, settings)
    tokens, folder = len(expected[0]), workload.model.weighted(settings.work).parent
    narrow = wide.with_name("one_size")
    tenon_cli.visual_build(
        folder, narrow, Limits(tokens, tokens, tokens), *settings.engine_flags, timeout=settings.timeout
    )
    engines = {"wide": wide / ENGINE_FILE, "one_size": narrow / ENGINE_FILE}
    for name, engine in engines.items():
        agreement = compare(tenon_cli.run(engine, inputs, *settings.device_flags, timeout=settings.timeout), expected)
        if not agreement.reaches(settings.precision.required_cosine):
            raise ValueError(f"the {name} engine is wrong: {agreement}")
    flags = [*settings.device_flags, *timing.tenon_flags(settings.device)]
    times: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(settings.rounds):
        for name, engine in engines.items():
            times[name].append(tenon_cli.bench(engine, inputs, *flags, timeout=settings.timeout).median_ms)
    wide_ms, one_size_ms = map(statistics.median, times.values())
    print(
        f"{tokens} tokens take {wide_ms:.3f} ms on the wide engine and {one_size_ms:.3f} ms on one for that size: "
        f"{wide_ms / one_size_ms - 1:+.1%}",
        flush=True,
    )
    return {"tokens": tokens, "times_ms": times}


def working_memory(wide: Path, limits: Limits, workload: Workload, settings: Settings) -> dict[int, int]:
    """Bytes by tokens, for requests that grow fourfold from the workload's, with the largest images allowed."""
    inputs, expected = _reference(workload, settings)
    memory, tokens = {}, len(expected[0])
    while tokens <= limits.most:
        factor = tokens // len(expected[0])
        lengths = {name: len(array) * factor for name, array in inputs.items()} | {
            "cu_seqlens": math.ceil(tokens / limits.per_image) + 1,
            CARRIER: 1,
            "cu_window_seqlens": (len(inputs["cu_window_seqlens"]) - 1) * factor + 1,
        }
        shapes = tenon_cli.format_shapes({name: (lengths[name], *array.shape[1:]) for name, array in inputs.items()})
        flags = ["--json", f"--shapes={shapes}", *settings.device_flags]
        report = tenon_cli.call("inspect", wide / ENGINE_FILE, *flags, timeout=settings.timeout)
        size = memory[tokens] = json.loads(report.stdout)["workingBytes"]
        print(f"{tokens:6} tokens need {size / 2**20:8.1f} MiB, {size / tokens / 2**10:6.1f} KiB a token", flush=True)
        tokens *= 4
    return memory
