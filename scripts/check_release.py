"""Builds and runs the last release's examples and doc examples against today's library.

They are changed only by the upgrade steps in CHANGELOG.md's first section: each pair of a `-` line
and a `+` line in a `diff` block replaces that text wherever it stands, and each
linked `.diff` file is applied as a patch.

The programs are kept in an archive, since CI's checkout has no history. `--freeze COMMIT` makes it.
"""

import argparse
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ARCHIVE = ROOT / "tests/release/programs.tar.gz"
DOC_EXAMPLES = "doc-examples.md"
DEPENDENCIES = {"anyaccel", "indicatif", "ndarray_npy", "png", "sprs"}


def output_of(*command: str) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def doc_examples(path: str, text: str) -> str:
    """The Rust code blocks of a page or of a source file's doc comments, as Markdown."""
    languages: tuple[str, ...] = ("rust",)
    if path.endswith(".rs"):
        text = "\n".join(re.findall(r"^ *//[/!] ?(.*)$", text, re.MULTILINE))
        languages = ("rust", "", "no_run")
    blocks = re.findall(r"^```(.*)\n((?:.*\n)*?)```$", text, re.MULTILINE)
    return "".join(
        f"From `{path}`:\n\n```{language}\n{code}```\n\n"
        for language, code in blocks
        if language.split(",")[0] in languages
    )


def freeze(commit: str) -> None:
    paths = output_of("git", "ls-tree", "-r", "--name-only", commit).split()
    texts = {
        path: output_of("git", "show", f"{commit}:{path}")
        for path in paths
        if re.fullmatch(r"(examples|src)/.*\.rs|docs/.*\.md|README\.md", path)
    }
    files = {path: texts.pop(path) for path in paths if path in texts and path.startswith("ex")}
    files[DOC_EXAMPLES] = "".join(doc_examples(path, text) for path, text in texts.items())
    files["COMMIT"] = output_of("git", "rev-parse", commit)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    ARCHIVE.write_bytes(gzip.compress(packed.getvalue(), mtime=0))


def upgrade(folder: Path) -> None:
    section = (ROOT / "CHANGELOG.md").read_text().split("\n## ")[1]
    for patch in re.findall(r"\]\((\S+\.diff)\)", section):
        subprocess.run(["patch", "--strip=1", "--input", ROOT / patch], cwd=folder, check=True)
    steps = "".join(re.findall(r"```diff\n(.*?)```", section, re.DOTALL))
    for path in [*folder.rglob("*.rs"), folder / DOC_EXAMPLES]:
        text = path.read_text()
        for old, new in re.findall(r"^ *-(.+)\n *\+(.+)$", steps, re.MULTILINE):
            text = text.replace(old, new)
        path.write_text(text)


def compiler_flags() -> list[str]:
    """Names the libraries that the workspace's own tests are built with."""
    messages = output_of(
        "cargo", "test", "--locked", "--workspace", "--no-run", "--message-format=json"
    )
    flags = ["--edition=2024", "-Copt-level=1"]
    for message in map(json.loads, messages.splitlines()):
        name = message.get("target", {}).get("name")
        for file in message.get("filenames", []):
            if name in DEPENDENCIES and file.endswith(".rlib"):
                flags += ["--extern", f"{name}={file}", "-L", str(Path(file).parent)]
    return flags


def check(folder: Path) -> bool:
    subprocess.run(["tar", "-xzf", ARCHIVE, "-C", folder], check=True)
    upgrade(folder)
    (folder / "examples/data").symlink_to(ROOT / "examples/data")
    (folder / "docs.rs").write_text(f'#![doc = include_str!("{DOC_EXAMPLES}")]')
    flags = compiler_flags()
    jobs = {"the doc examples": [["rustdoc", "--test", "docs.rs", *flags]]}
    for source in sorted([*folder.glob("examples/*.rs"), *folder.glob("examples/*/main.rs")]):
        name = source.parent.name if source.stem == "main" else source.stem
        jobs[name] = [["rustc", str(source), "-o", name, *flags], [str(folder / name)]]

    def passes(name: str) -> bool:
        for command in jobs[name]:
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            if done.returncode != 0:
                print(f"FAILED: {name}\n{done.stdout}{done.stderr}", flush=True)
                return False
        print(f"ok: {name}", *re.findall(r"\(?\d+ passed", done.stdout), flush=True)
        return True

    print("The programs of", (folder / "COMMIT").read_text().strip(), flush=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return sum(pool.map(passes, jobs)) == len(jobs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--freeze", metavar="COMMIT", help="archive that commit's programs instead")
    if commit := parser.parse_args().freeze:
        freeze(commit)
        return
    with tempfile.TemporaryDirectory(dir=ROOT / "target") as folder:
        sys.exit(0 if check(Path(folder)) else 1)


if __name__ == "__main__":
    main()
