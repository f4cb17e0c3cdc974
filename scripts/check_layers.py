"""Fails if a module imports from a layer above it, or if sibling modules import each other.

It reads paths that start with `crate::` or `super::`, and follows the crate root's re-exports.
Comments and unit tests are left out.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each crate's top-level modules, from the bottom up.
LAYERS = {
    "src": [
        "config",
        "device",
        "tensor",
        "kernel",
        "npy",
        "raw",
        "ops",
        "solvers",
        "multi",
        "runtime",
        "dlpack",
    ],
    "backend-cuda/src": ["sys", "loader", "context", "ops", "backend"],
}
# In these, no siblings at any depth may form a cycle.
WITHOUT_CYCLES = ["backend-cuda/src", "backend-sim/src"]

Module = tuple[str, ...]


def code_of(file: Path) -> str:
    text = re.split(r"^#\[cfg\(test\)\]\nmod \w+ \{", file.read_text(), flags=re.MULTILINE)[0]
    return re.sub(r"//.*", "", text)


def expand(tree: str) -> Iterator[Module]:
    """The paths in a use tree, such as `a::{b, c::d}`."""
    group = re.search(r"((?:\w+::)*)\{([^{}]*)\}", tree)
    if group:
        items = [group[1] + item.strip() for item in group[2].split(",") if item.strip()]
        yield from expand(tree[: group.start()] + ",".join(items) + tree[group.end() :])
    else:
        yield from (tuple(path.split(" as ")[0].strip().split("::")) for path in tree.split(","))


def paths_in(code: str) -> Iterator[Module]:
    for tree in re.findall(r"\buse\s+([^;$]+);", code):
        yield from expand(tree)
    for path in re.findall(r"\b(?:crate|super)(?:::\w+)+", code):
        yield tuple(path.split("::"))


def imports(folder: Path) -> Iterator[tuple[Path, Module, Module]]:
    """Each file, its module, and a path that it names from the crate's root."""
    exported = {path[-1]: path for path in paths_in(code_of(folder / "lib.rs"))}
    # `kernel` names a module as well as a re-exported macro.
    exported.pop("kernel", None)
    for file in sorted(set(folder.rglob("*.rs")) - {folder / "lib.rs"}):
        parts = file.relative_to(folder).with_suffix("").parts
        module = parts[:-1] if parts[-1] == "mod" else parts
        for path in paths_in(code_of(file)):
            if path[0] == "crate":
                yield file, module, exported.get(path[1], path[1:2]) + path[2:]
            elif path[0] == "super":
                levels = path.count("super")
                yield file, module, module[: len(module) - levels] + path[levels:]


def upward_imports(folder: Path, layers: list[str]) -> Iterator[str]:
    for file, module, path in imports(folder):
        if module[0] not in layers:
            yield f"{file.relative_to(ROOT)} is in no layer"
        elif path[0] in layers[layers.index(module[0]) + 1 :]:
            yield f"{file.relative_to(ROOT)} imports {'::'.join(path)} from a layer above it"


def cycles(folder: Path) -> Iterator[str]:
    siblings: dict[str, set[str]] = {}
    for _, module, path in imports(folder):
        pairs = enumerate(zip(module, path, strict=False), start=1)
        depth = next((depth for depth, (own, other) in pairs if own != other), None)
        if depth:
            siblings.setdefault("::".join(module[:depth]), set()).add("::".join(path[:depth]))
    try:
        TopologicalSorter(siblings).prepare()
    except CycleError as error:
        yield f"{folder.relative_to(ROOT)} has an import cycle: {', '.join(error.args[1])}"


def main() -> None:
    faults = {fault for name in LAYERS for fault in upward_imports(ROOT / name, LAYERS[name])}
    faults |= {fault for name in WITHOUT_CYCLES for fault in cycles(ROOT / name)}
    if faults:
        sys.exit("\n".join(sorted(faults)))


if __name__ == "__main__":
    main()
