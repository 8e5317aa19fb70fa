"""Runs Tenon and its peers side by side, checks their outputs against PyTorch in FP32, and prints the ratios.

It needs no network. The weights are seeded, and go into the graphs that `python bench/export.py` wrote beforehand.
The exit status is 1 if any workload failed.
"""

import argparse
import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import options
from measure import Benchmark, Settings
from results import Result, summary
from workloads import WORKLOADS, Workload


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"of {', '.join(WORKLOADS)}; default: all of the device's")
    options.add_shared(parser)
    add("--no-peers", action="store_true", help="check and time only Tenon")
    add("--profile", action="store_true", help="also print `tenon bench --dumpProfile`")
    add("--rounds", type=options.positive, help="interleaved rounds of timing; default: 30 against CPU peers, else 1")
    chosen = options.parse(parser, words)
    if unknown := [name for name in chosen.workloads if name not in WORKLOADS]:
        parser.error(f"unknown workloads {unknown}; choose from {', '.join(WORKLOADS)}")
    return chosen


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
    chosen = _parse(sys.argv[1:])
    names = chosen.workloads or [name for name, workload in WORKLOADS.items() if chosen.device in workload.devices]
    workloads = [WORKLOADS[name] for name in dict.fromkeys(names)]
    options.require_files(chosen, workloads)
    rounds = chosen.rounds or (30 if chosen.device == "cpu" and not chosen.no_peers else 1)
    with tempfile.TemporaryDirectory() as temporary:
        settings = options.settings(
            chosen, Path(temporary), rounds=rounds, peers=not chosen.no_peers, profile=chosen.profile
        )
        results = run(workloads, settings, chosen.json)
    return int(any(result.errors for result in results))


if __name__ == "__main__":
    sys.exit(main())
