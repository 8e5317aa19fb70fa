"""Exports the benchmark's models as ONNX graphs without weights, small enough to take to any machine."""

import argparse
from pathlib import Path

import onnx

from subjects import subject_of
from workloads import GRAPHS, MODELS, Model


def export_graph(model: Model, graphs: Path) -> Path:
    graphs.mkdir(parents=True, exist_ok=True)
    onnx.save(subject_of(model).graph(), model.graph(graphs))
    return model.graph(graphs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help=f"default: all of {', '.join(MODELS)}")
    names = parser.parse_args().models or list(MODELS)
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"unknown models {unknown}; choose from {', '.join(MODELS)}")
    for name in names:
        path = export_graph(MODELS[name], GRAPHS)
        print(f"{path}: {path.stat().st_size // 1000} KB", flush=True)


if __name__ == "__main__":
    main()
