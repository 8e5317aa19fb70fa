"""Runs Tenon and its peers side by side, checks their outputs against PyTorch in FP32, and prints the ratios.

It needs no network. The weights are seeded, and go into the graphs that `python bench/export.py` wrote beforehand.
The exit status is 1 if any workload failed.
"""

import argparse
import contextlib
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import tenon_cli
from measure import Benchmark, Settings
from results import Result, summary
from workloads import GRAPHS, PRECISIONS, WORKLOADS, Workload


def _positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all of the device's")
    add("--device", choices=["cuda", "cpu"], help="default: the GPU if there is one")
    add("--precision", choices=list(PRECISIONS), help="default: fp16 on the GPU, fp32 on the CPU")
    add("--no-peers", action="store_true", help="check and time only Tenon")
    add("--profile", action="store_true", help="also print `tenon bench --dumpProfile`")
    add("--work", type=Path, metavar="DIR", help="keep the models, references and engines here; reuse the first two")
    add("--build-flags", default="", metavar="FLAGS", help="more flags for `tenon build`")
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    add("--rounds", type=_positive, help="interleaved rounds of timing; default: 30 against CPU peers, else 1")
    add("--threads", type=_positive, default=len(os.sched_getaffinity(0)), help="for every CPU runtime")
    add("--timeout", type=_positive, default=100, metavar="SECONDS", help="for each call of tenon; default: 100")
    # argparse would take a separate value that starts with dashes for an option.
    if "--build-flags" in words[:-1]:
        at = words.index("--build-flags")
        words = [*words[:at], "=".join(words[at : at + 2]), *words[at + 2 :]]
    options = parser.parse_intermixed_args(words)
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"unknown workloads {unknown}; choose from {', '.join(WORKLOADS)}")
    options.device = options.device or ("cuda" if tenon_cli.gpu_present() else "cpu")
    return options


def _settings(options: argparse.Namespace, work: Path) -> Settings:
    on_cpu = options.device == "cpu"
    return Settings(
        device=options.device,
        precision=PRECISIONS[options.precision or ("fp32" if on_cpu else "fp16")],
        graphs=GRAPHS,
        # Each device's generator gives its own weights.
        work=work.absolute() / options.device,
        threads=options.threads,
        rounds=options.rounds or (30 if on_cpu and not options.no_peers else 1),
        timeout=options.timeout,
        build_flags=shlex.split(options.build_flags),
        peers=not options.no_peers,
        profile=options.profile,
    )


def run(workloads: Sequence[Workload], settings: Settings, json_file: Path | None = None) -> list[Result]:
    """Reports each result as it comes, so that an interrupted run keeps what it has measured."""
    results = []
    with contextlib.ExitStack() as cleanup:
        start = time.perf_counter()
        print(f"setting up for {settings.device}", flush=True)
        benchmark = Benchmark(settings, cleanup)
        benchmark.set_up(workloads)
        print(f"set up in {time.perf_counter() - start:.0f} s", flush=True)
        for workload in workloads:
            print(f"\n{workload.name}", flush=True)
            results.append(benchmark.measure(workload))
            print(*results[-1].details(), sep="\n", flush=True)
            if json_file:
                json_file.write_text(json.dumps([result.as_json() for result in results], indent=1) + "\n")
    print(f"\n{summary(results)}", flush=True)
    return results


def main() -> int:
    options = _parse(sys.argv[1:])
    names = options.workloads or [name for name, workload in WORKLOADS.items() if options.device in workload.devices]
    workloads = [WORKLOADS[name] for name in dict.fromkeys(names)]
    try:
        tenon_cli.program()
    except tenon_cli.TenonError as error:
        sys.exit(f"error: {error}")
    for graph in (workload.model.graph(GRAPHS) for workload in workloads):
        if not graph.exists():
            sys.exit(f"error: {graph} does not exist; run `python bench/export.py` first")
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        results = run(workloads, _settings(options, options.work or Path(temporary)), options.json)
    return int(any(result.errors for result in results))


if __name__ == "__main__":
    sys.exit(main())
