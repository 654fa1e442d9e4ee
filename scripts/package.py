"""Build the wheel and the sdist into `dist/`, installing the tools that this needs."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from environments import ROOT, packaging_env, run

# Zig links against the symbols of glibc 2.17, the oldest that Rust runs on, whatever this system has.
PORTABLE = ["--zig", "--compatibility", "manylinux2014", "--auditwheel", "check"]
LICENCE_FILES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, text=True)


def third_party_licences() -> str:
    """The licences of the crates that are linked into the native module, each text once."""
    tree = cargo("tree", "--package=voxmill-python", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()}
    users = defaultdict(list)
    for crate in json.loads(cargo("metadata", "--format-version=1"))["packages"]:
        if crate["source"] and (crate["name"], f"v{crate['version']}") in linked:
            found = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
            files = [path for path in found if path.name.upper().startswith(LICENCE_FILES) and path.is_file()]
            texts = [path.read_text("utf-8", "replace").strip() for path in files]
            for text in texts or [f"The crate has no licence file; see {crate['repository']}."]:
                users[text].append(f"{crate['name']} {crate['version']} ({crate['license']})\n")
    return "".join(f"{'=' * 80}\n{''.join(crates)}\n{text}\n\n" for text, crates in users.items())


def main() -> None:
    tools = packaging_env().parent
    env = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
    run(tools / "maturin", "sdist", "--out", "dist", env=env)
    licences = ROOT / "python/voxmill/third-party-licences.txt"
    licences.write_text(third_party_licences(), "utf-8")
    try:
        flags = PORTABLE if sys.platform == "linux" else []
        run(tools / "maturin", "build", "--release", "--locked", "--out", "dist", *flags, env=env)
    finally:
        licences.unlink()


if __name__ == "__main__":
    main()
