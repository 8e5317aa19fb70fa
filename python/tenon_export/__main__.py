"""Exports the visual encoder of a Hugging Face checkpoint as an ONNX folder for `tenon visual-build`."""

import argparse
import sys
from pathlib import Path

from . import ExportError, export
from .families import FAMILIES


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tenon_export", description=__doc__, epilog=f"model types: {', '.join(FAMILIES)}"
    )
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("folder", metavar="OUT_DIR", type=Path, help="created if absent")
    parser.add_argument("--revision", help="a branch, tag or commit on the hub")
    options = parser.parse_args()
    try:
        error = export(options.checkpoint, options.folder, options.revision)
    except (ExportError, OSError) as failure:
        sys.exit(f"error: {failure}")
    print(f"Wrote {options.folder}. At a second shape it differs from transformers by {error:.1e}.")


if __name__ == "__main__":
    main()
