"""Times JPEG files to Qwen2.5-VL embeddings: `tenon embed` against transformers' processor and model on one device.

It needs no network. The model is that of bench/run.py, with which it shares the weights through --work. The exit status
is 1 if anything failed or gave wrong embeddings.
"""

import argparse
import contextlib
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import options
import photographs
import scaling
import tenon_cli
from accuracy import compare
from measure import PEER_COSINE, Benchmark, Settings
from tenon_cli import Embedding, Limits
from worker import WorkerError
from workloads import WORKLOADS, Workload

LIMITS = Limits(8, 16384, 2048)
TOKEN_COSINE = 0.999
# The FP32 reference is slow, so it covers about this many images, spread over the list.
CHECKED_IMAGES = 8


def _check(ours: Embedding, theirs: tuple[list[list[int]], np.ndarray], reference: np.ndarray, checked: slice) -> None:
    grids, peer_tokens = theirs
    if [image["grid"] for image in ours.images] != grids:
        raise ValueError("Tenon's grids differ from the processor's")
    if not np.isfinite(ours.tokens.sum()):
        raise ValueError("some of Tenon's embeddings are not finite")
    parts = np.split(ours.tokens, np.cumsum([image["tokens"] for image in ours.images])[:-1])[checked]
    tenon, peer = (compare([tokens], [reference]) for tokens in (np.concatenate(parts), peer_tokens))
    print(f"{len(parts)} images against FP32:\n  tenon         {tenon}\n  transformers  {peer}", flush=True)
    if not (tenon.reaches(TOKEN_COSINE) and tenon.worst_token_cosine >= TOKEN_COSINE):
        raise ValueError(f"Tenon's embeddings are wrong: every token needs cosine {TOKEN_COSINE}")
    if not peer.reaches(PEER_COSINE):
        raise ValueError("the peer's embeddings are wrong")


class Comparison:
    """Sets both sides up in parallel, and builds the engine once the device is quiet."""

    def __init__(
        self, workload: Workload, limits: Limits, count: int, settings: Settings, cleanup: contextlib.ExitStack
    ) -> None:
        self.settings = settings
        folder = workload.model.weighted(settings.work).parent
        self.paths = [settings.work / "photographs" / f"{index:04}.jpg" for index in range(count)]
        # An odd step, so that the checked images come from different photographs.
        self.checked = slice(None, None, count // CHECKED_IMAGES | 1)
        benchmark = Benchmark(settings, cleanup)
        where = (folder, settings.device, settings.precision.torch_type, settings.threads)
        self.peer = benchmark.start("embed_peer.Peer", workload.model, limits, self.paths, self.checked, *where)
        benchmark.start_preparing([workload])
        sources = photographs.sources()
        photographs.write_crops(sources, self.paths)
        print(f"{count} crops of {', '.join(source.name for source in sources)}", flush=True)
        self.reference = self.peer.call("reference")
        benchmark.finish_preparing()
        for worker in benchmark.preparations.values():
            if worker.error:
                raise worker.error
        start = time.perf_counter()
        self.engine = folder / "wide"
        tenon_cli.visual_build(folder, self.engine, limits, *settings.engine_flags, timeout=settings.timeout)
        print(f"built for {limits.least} to {limits.most} tokens in {time.perf_counter() - start:.1f} s", flush=True)

    def measure(self) -> dict[str, Any]:
        settings = self.settings
        seconds: dict[str, list[float]] = {"tenon": [], "tenon, whole process": [], "transformers": []}
        for _ in range(settings.rounds):
            ours = tenon_cli.embed(self.engine, self.paths, *settings.device_flags, timeout=settings.timeout)
            for times, value in zip(
                seconds.values(), (ours.seconds, ours.process_seconds, self.peer.call("time")), strict=True
            ):
                times.append(value)
        counts = [image["tokens"] for image in ours.images]
        print(f"{sum(counts)} tokens, {min(counts)} to {max(counts)} an image")
        rates = {name: len(self.paths) / statistics.median(times) for name, times in seconds.items()}
        for name, rate in rates.items():
            print(f"  {name:22}{rate:8.1f} images/s  {rate / rates['transformers']:6.2f}x", flush=True)
        _check(ours, self.peer.call("outputs"), self.reference, self.checked)
        return {"images": len(counts), "tokens": sum(counts), "seconds": seconds, "images_per_second": rates}


def run(workload: Workload, limits: Limits, count: int, settings: Settings, with_scaling: bool) -> dict[str, Any]:
    """A part that fails is noted under "errors", and the others go on without it."""
    results: dict[str, Any] = {"errors": []}

    @contextlib.contextmanager
    def noting_failure() -> Iterator[None]:
        try:
            yield
        except (tenon_cli.TenonError, WorkerError, ValueError, OSError) as error:
            print(f"error: {error}", flush=True)
            results["errors"].append(str(error))

    with contextlib.ExitStack() as cleanup, noting_failure():
        comparison = Comparison(workload, limits, count, settings, cleanup)
        with noting_failure():
            results["embed"] = comparison.measure()
        comparison.peer.stop()
        if with_scaling:
            with noting_failure():
                results["range"] = scaling.compare_with_one_size(comparison.engine, workload, settings)
            results["working_bytes"] = scaling.working_memory(comparison.engine, limits, workload, settings)
    return results


def main(words: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    options.add_shared(parser)
    parser.add_argument("--images", type=options.positive, default=256, help="default: 256")
    parser.add_argument("--rounds", type=options.positive, default=1, help="interleaved rounds of timing; default: 1")
    parser.add_argument(
        "--scaling",
        action="store_true",
        help="also compare with an engine for 256 tokens only, and list working memory",
    )
    chosen = options.parse(parser, words)
    workload = WORKLOADS["qwen25vl_256"]
    options.require_files(chosen, [workload])
    with tempfile.TemporaryDirectory() as temporary:
        settings = options.settings(chosen, Path(temporary), rounds=chosen.rounds)
        results = run(workload, LIMITS, chosen.images, settings, chosen.scaling)
    if chosen.json:
        chosen.json.write_text(json.dumps(results, indent=1) + "\n")
    return int(bool(results["errors"]))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
