"""Runs the manual's examples.

A page is read as a reader would follow it: its `sh` and `python` blocks run in order, in one folder that
`manual_files.py` has furnished, and its Python blocks share their names.
"""

import os
import re
import subprocess
import sys

from environments import TARGET
from stores import HOST
from support import ROOT, python

VOXMILL = TARGET / "debug/voxmill"
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

# These need frameworks, servers or real text. tests/full runs them, and tests/test_manual.py the others.
IN_FULL = [
    "README.md",
    "fine-tuning.md",
    "from-scratch.md",
    "lang.md",
    "large-corpora.md",
    "long-recordings.md",
    "migrating.md",
    "preparing.md",
    "trainers.md",
]

# Shell lines that are left out, by how they start, with the reason.
NOT_RUN = {
    "cargo install ": "test_install.py installs this way",
    "pip install ": "test_install.py installs this way",
    "python3 bench/plan.py": "benchmarks are not tests",
    "python3 scripts/bench.py": "benchmarks are not tests",
    "python3 scripts/chart.py": "it writes into the checkout; test_manual.py compares its drawing",
    "python3 scripts/fuzz.py": "it runs for minutes, on a build of its own",
    "python3 scripts/package.py": "a release build takes minutes; test_install.py has a dev build's wheel",
    "python3 scripts/platforms.py": "it builds for other systems, which takes minutes",
    "python3 scripts/test.py": "it is what runs this test",
}

# Stand-ins for the reader's model, and for Slurm, whose array runs here as a loop.
NAMES = {"model": lambda *tensors: tensors[0].sum()}
SBATCH = 'sbatch() { for SLURM_ARRAY_TASK_ID in $(seq "${2#--array=1-}"); do eval "${@: -1}"; done; }\n'


def blocks(page):
    """The language, the number of lines above it, and the code of each fenced block."""
    text = PAGES[page].read_text()
    for found in re.finditer(r"^ *```(.*)\n((?s:.*?))^ *```$", text, re.MULTILINE):
        yield found[1], text.count("\n", 0, found.start(2)), found[2]


def keep_on_this_machine(code):
    for scheme in re.findall(r"(\w+)://", code):
        ours = os.environ.get("AWS_ENDPOINT_URL", "").startswith(f"http://{HOST}:")
        assert scheme == "s3" and ours, f"no server on this machine stands in for {scheme}://"


def shell(code, **options):
    keep_on_this_machine(code)
    subprocess.run(["bash", "-euo", "pipefail", "-c", SBATCH + code], check=True, **options)


def run_page(page):
    names = dict(NAMES)
    for language, above, code in blocks(page):
        print(f"{page}:{above + 1}", file=sys.stderr, flush=True)
        if language == "sh":
            shell("\n".join(line for line in code.splitlines() if not line.startswith(tuple(NOT_RUN))))
        elif language == "python":
            keep_on_this_machine(code)
            exec(compile("\n" * above + code, PAGES[page], "exec"), names)
        else:
            assert language == "text", f"a block of {language!r} cannot run; Rust belongs in a doctest"


def environment(folder):
    assert VOXMILL.exists(), "build the command first"
    return {
        "PATH": f"{VOXMILL.parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(str(ROOT / name) for name in ("python", "scripts")),
        "XDG_CACHE_HOME": str(folder / ".cache"),
    }


def follow(page, folder, env=None, **options):
    """Run a page in `folder`, in a process of its own; see `support.python`."""
    env = environment(folder) | (env or {})
    return python(__file__, page, cwd=folder, env=env, stdin=subprocess.DEVNULL, **options)


if __name__ == "__main__":
    run_page(sys.argv[1])
