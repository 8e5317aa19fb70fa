"""The one way of timing, for the peers and for Tenon alike."""

import statistics
import time
from collections.abc import Callable

WARM_UP_MS = 100
ITERATIONS = {"cuda": 100, "cpu": 5}


def median_ms(time_one_run: Callable[[], float], device: str) -> float:
    warm = time.perf_counter() + WARM_UP_MS / 1000
    while time.perf_counter() < warm:
        time_one_run()
    return statistics.median(time_one_run() for _ in range(ITERATIONS[device]))


def tenon_flags(device: str) -> list[str]:
    return [f"--warmUp={WARM_UP_MS}", f"--iterations={ITERATIONS[device]}", "--duration=0"]
