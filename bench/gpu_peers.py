"""The GPU peers: a lean PyTorch model, eager or compiled, replayed as a CUDA graph with cuDNN attention."""

import contextlib
import fcntl
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch._inductor.config as inductor
from torch._inductor.runtime.benchmarking import benchmarker
from torch.nn.attention import SDPBackend, sdpa_kernel

from lean_models import lean
from subjects import subject_of
from timing import median_ms
from workloads import Precision, Workload

DEVICE = "cuda"
ATTENTION = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Turn:
    """Keeps the tuning trials of different processes apart. The system frees the lock if its holder dies."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("w")

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        fcntl.flock(self.file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self.file, fcntl.LOCK_UN)


class Replay:
    def __init__(self, function: Callable[..., torch.Tensor], inputs: Sequence[torch.Tensor]) -> None:
        # The graph holds only addresses, so their owners must stay alive.
        self.owners = (function, inputs)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                function(*inputs)
        torch.cuda.synchronize()
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.output = function(*inputs)

    def time_one_run(self) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        self.graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end))

    def outputs(self) -> list[np.ndarray]:
        self.time_one_run()
        return [self.output.cpu().numpy()]


def _configure(turn: Turn) -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.benchmark = True
    inductor.freezing, inductor.compile_threads = True, 3
    trial = benchmarker.benchmark_gpu

    def trial_in_turn(*arguments: Any, **options: Any) -> Any:
        with turn.taken():
            return trial(*arguments, **options)

    benchmarker.benchmark_gpu = trial_in_turn


class Peers:
    """The variants are "eager", "compile", and "compile+epilogue", which has GELU in cuBLASLt's epilogue."""

    def __init__(self, workload: Workload, precision: Precision, variants: Sequence[str], work: Path) -> None:
        turn = Turn(work / "gpu.lock")
        _configure(turn)
        model = workload.model
        subject = subject_of(model, DEVICE)
        source, inputs = subject.module, list(subject.inputs(workload.shape).values())
        self.replays: dict[str, Replay] = {}
        self.failures: dict[str, str] = {}
        for variant in variants:
            try:
                module = lean(model.lean, source, getattr(torch, precision.torch_type), variant.endswith("epilogue"))
                with sdpa_kernel(ATTENTION, set_priority=True):
                    # cuDNN times its convolution algorithms in the first run.
                    tunes = any(isinstance(part, torch.nn.Conv2d) for part in module.modules())
                    with turn.taken() if tunes else contextlib.nullcontext():
                        module(*inputs)
                    function = module if variant == "eager" else torch.compile(module, dynamic=False)
                    self.replays[variant] = Replay(function, inputs)
            except Exception as error:
                traceback.print_exc(file=sys.stderr)
                self.failures[variant] = repr(error)[:300]

    def outputs(self) -> dict[str, list[np.ndarray] | str]:
        """Each variant's outputs, or why it has none."""
        return {**{variant: replay.outputs() for variant, replay in self.replays.items()}, **self.failures}

    def time(self) -> dict[str, float]:
        return {variant: median_ms(replay.time_one_run, "cuda") for variant, replay in self.replays.items()}
