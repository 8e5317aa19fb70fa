"""Sets the workloads up in parallel, then checks and times Tenon and the peers on a quiet machine, one at a time."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import tenon_cli
import timing
from accuracy import compare
from results import Entry, Result
from worker import Worker, WorkerError
from workloads import PackedModel, Precision, Workload

# Lower than what Tenon must reach, because PyTorch keeps the residual stream in 16 bits too.
PEER_COSINE = 0.99
# Set-up imports PyTorch and compiles, with every core busy.
SET_UP_TIMEOUTS = 2.5


@dataclass(frozen=True)
class Settings:
    device: str
    precision: Precision
    graphs: Path
    work: Path
    threads: int
    rounds: int
    timeout: float
    build_flags: Sequence[str] = ()
    peers: bool = True
    profile: bool = False

    @property
    def device_flags(self) -> list[str]:
        return ["--device", self.device, *([f"--cpuThreads={self.threads}"] if self.device == "cpu" else [])]

    @property
    def engine_flags(self) -> list[str]:
        """For building an engine."""
        return [
            "--device",
            self.device,
            *self.build_flags,
            *(flag for flag in self.precision.flags if flag not in self.build_flags),
        ]


@contextlib.contextmanager
def _noting_failure(result: Result) -> Iterator[None]:
    try:
        yield
    except (tenon_cli.TenonError, WorkerError, ValueError, OSError) as error:
        result.errors.append(str(error))


class Trial:
    """The steps for one workload. A step that fails is noted in the result, and the others go on without it."""

    def __init__(self, workload: Workload, settings: Settings, result: Result) -> None:
        self.settings, self.result = settings, result
        self.model = workload.model.weighted(settings.work)
        self.engine = workload.reference(settings.work).with_suffix(".engine")
        self.inputs, self.expected = workload.load_reference(settings.work)

    def _bench(self, *flags: str) -> tenon_cli.Timing:
        settings = self.settings
        flags = (*settings.device_flags, *timing.tenon_flags(settings.device), *flags)
        return tenon_cli.bench(self.engine, self.inputs, *flags, timeout=settings.timeout)

    def check_tenon(self) -> None:
        settings, result = self.settings, self.result
        flags = [f"--optShapes={tenon_cli.shapes_of(self.inputs)}", *settings.engine_flags]
        with _noting_failure(result):
            start = time.perf_counter()
            tenon_cli.build(self.model, self.engine, *flags, timeout=settings.timeout)
            result.build_seconds = time.perf_counter() - start
            outputs = tenon_cli.run(self.engine, self.inputs, *settings.device_flags, timeout=settings.timeout)
            result.tenon = Entry(compare(outputs, self.expected))
            required = settings.precision.required_cosine
            if not result.tenon.agreement.reaches(required):
                result.errors.append(f"Tenon's outputs are wrong: they need cosine {required}, at the right scale")

    def check_peers(self, worker: Worker) -> bool:
        """Enters the worker's peers whose outputs are right, and says whether the worker is still there."""
        with _noting_failure(self.result):
            for name, outputs in worker.call("outputs").items():
                if isinstance(outputs, str):
                    self.result.errors.append(f"the peer '{name}' failed: {outputs}")
                elif (agreement := compare(outputs, self.expected)).reaches(PEER_COSINE):
                    self.result.peers[name] = Entry(agreement)
                else:
                    self.result.errors.append(f"the peer '{name}' is wrong, so it is left out: {agreement}")
        return worker.error is None

    def time_in_rounds(self, peers: Sequence[Worker]) -> None:
        """Alternates between Tenon and the peers, so that a drift in the machine's speed cancels in each ratio."""
        result, errors_before = self.result, len(self.result.errors)
        for _ in range(self.settings.rounds):
            if result.tenon:
                with _noting_failure(result):
                    result.tenon.times_ms.append(self._bench().median_ms)
            for worker in peers:
                with _noting_failure(result):
                    for name, median in worker.call("time").items():
                        if name in result.peers:
                            result.peers[name].times_ms.append(median)
            if len(result.errors) > errors_before:
                return

    def profile(self) -> None:
        # Timing each kernel disturbs the whole, so the profile has a run of its own.
        if self.settings.profile and self.result.tenon and self.result.tenon.times_ms:
            self.result.profile = self._bench("--dumpProfile").report


class Benchmark:
    """Owns the worker processes, which `cleanup` stops."""

    def __init__(self, settings: Settings, cleanup: contextlib.ExitStack) -> None:
        self.settings, self.cleanup = settings, cleanup
        self.preparations: dict[str, Worker] = {}
        self.gpu_peers: dict[str, list[Worker]] = {}

    def start(self, target: str, *arguments: object) -> Worker:
        worker = Worker(target, *arguments, timeout=self.settings.timeout * SET_UP_TIMEOUTS)
        self.cleanup.callback(worker.stop)
        return worker

    def _is_prepared(self, workload: Workload) -> bool:
        return workload.model.weighted(self.settings.work).exists() and workload.reference(self.settings.work).exists()

    def _start_gpu_peers(self, workload: Workload) -> list[Worker]:
        # Compiling takes one core, so each compiled variant gets a process. Some models' layers have no GELU.
        groups = [["eager", "compile"]] + ([] if workload.model.lean in ("resnet", "qwen") else [["compile+epilogue"]])
        settings = self.settings
        return [self.start("gpu_peers.Peers", workload, settings.precision, group, settings.work) for group in groups]

    def start_preparing(self, workloads: Sequence[Workload]) -> None:
        settings = self.settings
        settings.work.mkdir(parents=True, exist_ok=True)
        missing = [workload for workload in workloads if not self._is_prepared(workload)]
        for name in dict.fromkeys(workload.model.name for workload in missing):
            group = [workload for workload in missing if workload.model.name == name]
            arguments = (group, settings.graphs, settings.work, settings.device)
            self.preparations[name] = self.start("prepare.prepare", *arguments)

    def finish_preparing(self) -> None:
        for worker in self.preparations.values():
            worker.settle()
            worker.stop()

    def set_up(self, workloads: Sequence[Workload]) -> None:
        self.start_preparing(workloads)
        if self.settings.peers and self.settings.device == "cuda":
            self.gpu_peers = {each.name: self._start_gpu_peers(each) for each in workloads if each.model.lean}
        self.finish_preparing()
        for workers in self.gpu_peers.values():
            for worker in workers:
                worker.settle()

    def _peers(self, workload: Workload) -> list[Worker]:
        settings = self.settings
        # The CPU peers lack the node for attention within segments.
        if settings.peers and settings.device == "cpu" and not isinstance(workload.model, PackedModel):
            return [self.start("cpu_peers.Peers", workload, settings.precision, settings.threads, settings.work)]
        return self.gpu_peers.get(workload.name, [])

    def measure(self, workload: Workload) -> Result:
        result = Result(workload.name)
        if not self._is_prepared(workload):
            result.errors.append(str(self.preparations[workload.model.name].error))
            return result
        with _noting_failure(result):
            trial = Trial(workload, self.settings, result)
            trial.check_tenon()
            peers = self._peers(workload)
            trial.time_in_rounds([worker for worker in peers if trial.check_peers(worker)])
            for worker in peers:
                worker.stop()
            trial.profile()
        return result
