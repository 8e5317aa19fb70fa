"""The command-line options that the benchmark's programs share."""

import argparse
import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tenon_cli
from measure import Settings
from workloads import GRAPHS, PRECISIONS, Workload


def positive(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a positive whole number")
    return int(text)


def add_shared(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=["cuda", "cpu"], help="default: the GPU if there is one")
    add("--precision", choices=list(PRECISIONS), help="default: fp16 on the GPU, fp32 on the CPU")
    add("--work", type=Path, metavar="DIR", help="keep the models, references and engines here; reuse the first two")
    add("--build-flags", default="", metavar="FLAGS", help="more flags for building engines")
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    add("--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for every CPU runtime")
    add("--timeout", type=positive, default=100, metavar="SECONDS", help="for each call of tenon; default: 100")


def parse(parser: argparse.ArgumentParser, words: Sequence[str]) -> argparse.Namespace:
    # argparse would take a separate value that starts with dashes for an option.
    if "--build-flags" in words[:-1]:
        at = words.index("--build-flags")
        words = [*words[:at], "=".join(words[at : at + 2]), *words[at + 2 :]]
    options = parser.parse_intermixed_args(words)
    options.device = options.device or ("cuda" if tenon_cli.gpu_present() else "cpu")
    return options


def require_files(options: argparse.Namespace, workloads: Sequence[Workload]) -> None:
    """Exits unless the program and the graphs exist, and makes the folder for the results."""
    try:
        tenon_cli.program()
    except tenon_cli.TenonError as error:
        sys.exit(f"error: {error}")
    for graph in (workload.model.graph(GRAPHS) for workload in workloads):
        if not graph.exists():
            sys.exit(f"error: {graph} does not exist; run `python bench/export.py` first")
    if options.json:
        options.json.parent.mkdir(parents=True, exist_ok=True)


def settings(options: argparse.Namespace, temporary: Path, **others: Any) -> Settings:
    return Settings(
        device=options.device,
        precision=PRECISIONS[options.precision or ("fp32" if options.device == "cpu" else "fp16")],
        graphs=GRAPHS,
        # Each device's generator gives its own weights.
        work=(options.work or temporary).absolute() / options.device,
        threads=options.threads,
        timeout=options.timeout,
        build_flags=shlex.split(options.build_flags),
        **others,
    )
