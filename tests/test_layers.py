"""Each folder includes only the layers below it."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
PUBLIC = "include/tenon"

# What each folder may include besides itself. It may also include whatever those may.
MAY_INCLUDE = {
    PUBLIC: [],
    "src/support": [f"{PUBLIC}/{name}.h" for name in ("error", "log", "tensor", "types")],
    "src/symbolic": ["src/support"],
    "src/ir": ["src/symbolic"],
    "src/network": ["src/support", f"{PUBLIC}/network.h"],
    "src/lower": ["src/network", "src/ir"],
    "src/passes": ["src/ir"],
    "src/plan": ["src/ir", f"{PUBLIC}/config.h", f"{PUBLIC}/device.h"],
    "src/cpu": ["src/plan"],
    "src/cuda": ["src/plan"],
    "src/engine": ["src/lower", "src/passes", "src/cpu", "src/cuda", PUBLIC],
    "src/visual": ["src/support", PUBLIC],
    "cli": ["src/support", PUBLIC],
    "examples": [PUBLIC],
}


def reachable(layer):
    return {layer}.union(*map(reachable, MAY_INCLUDE.get(layer, [])))


def included_files(file):
    """The project's own files among those that `file` includes."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
        candidates = [folder / name for folder in (file.parent, ROOT / "src", ROOT / "include")]
        yield from [path.resolve().relative_to(ROOT) for path in candidates if path.is_file()][:1]


@pytest.mark.parametrize("layer", MAY_INCLUDE)
def test_a_layer_includes_only_what_lies_below_it(layer):
    violations = [
        f"{file.relative_to(ROOT)} includes {included}"
        for file in (ROOT / layer).rglob("*")
        if file.suffix in (".h", ".cpp", ".cuh")
        for included in included_files(file)
        if not any(included.is_relative_to(allowed) for allowed in reachable(layer))
    ]
    assert violations == []


def test_every_source_folder_has_a_place_in_the_table():
    assert {f"src/{folder.name}" for folder in (ROOT / "src").iterdir() if folder.is_dir()} <= set(MAY_INCLUDE)
