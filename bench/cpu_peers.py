"""The CPU peers: ONNX Runtime and, where it is installed, OpenVINO, on the same ONNX file as Tenon."""

import importlib.util
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

from tenon_cli import Arrays
from timing import median_ms
from workloads import Precision, Workload

Run = Callable[[], list[np.ndarray]]


def _onnxruntime(path: Path, inputs: Arrays, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, inputs)


def _openvino(path: Path, inputs: Arrays, threads: int, precision: str) -> Run:
    # Importing OpenVINO reports usage over the network unless this module is unavailable.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: list(request.infer(dict(inputs), share_inputs=True, share_outputs=True).to_tuple())


def _time_one_run(run: Run) -> float:
    start = time.perf_counter()
    run()
    return (time.perf_counter() - start) * 1000


class Peers:
    def __init__(self, workload: Workload, precision: Precision, threads: int, work: Path) -> None:
        path, (inputs, _) = workload.model.weighted(work), workload.load_reference(work)
        self.runs = {"onnxruntime": _onnxruntime(path, inputs, threads)}
        if importlib.util.find_spec("openvino"):
            hint = "bf16" if precision.torch_type == "bfloat16" else "f32"
            self.runs[f"openvino {hint}"] = _openvino(path, inputs, threads, hint)

    def outputs(self) -> dict[str, list[np.ndarray] | str]:
        return {name: run() for name, run in self.runs.items()}

    def time(self) -> dict[str, float]:
        return {name: median_ms(partial(_time_one_run, run), "cpu") for name, run in self.runs.items()}
