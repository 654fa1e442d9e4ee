"""What every test may use."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GOLDEN = ROOT / "tests" / "golden"


def python(*arguments, status=0, env=None, interpreter=sys.executable, **options):
    """Run a Python that can import voxmill, check its exit status, and return it finished."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")} | (env or {})
    options = {"text": True, "timeout": 300} | options
    done = subprocess.run([interpreter, *map(str, arguments)], capture_output=True, env=env, **options)
    assert done.returncode == status, done.stderr
    assert "panicked" not in str(done.stderr)
    return done


def script(source, *arguments):
    """Run the indented program `source` for at most a minute; see `python`."""
    return python("-c", textwrap.dedent(source), *arguments, timeout=60)


def command(*arguments, **options):
    """Run the `voxmill` command; see `python`."""
    return python("-m", "voxmill", *arguments, **options)
