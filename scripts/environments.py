"""Installs what tests and benchmarks need, once, in the user's cache folder."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "voxmill-dev"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
# Real corpora and golden files, which are not part of the repository.
SHARED = Path(os.environ.get("VOXMILL_SHARED", ROOT.parent / "shared"))


def run(*command: str | Path, env: dict[str, str] | None = None) -> None:
    print("+", *command, file=sys.stderr, flush=True)
    subprocess.run(command, cwd=ROOT, env=env, check=True)


def _once(folder: Path, wanted: Sequence[str], install: Callable[[], None]) -> Path:
    stamp = folder / "installed.txt"
    if not stamp.exists() or stamp.read_text() != "\n".join(wanted):
        install()
        stamp.write_text("\n".join(wanted))
    return folder


def requirements(*files: str) -> list[str]:
    """The packages that requirement files list."""
    lines = (line for name in files for line in (ROOT / name).read_text().splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def pip_install(python: Path, *packages: str) -> None:
    """Install with uv, which is many times faster than pip on the peers."""
    run(python, "-m", "pip", "install", "--quiet", "uv")
    # Where Python may not save bytecode, each of the tests' processes would compile its imports anew.
    run(python, "-m", "uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", python, *packages)


def python_env(name: str, packages: Sequence[str], without_dependencies: Sequence[str] = ()) -> Path:
    """The interpreter of a virtual environment that holds these packages."""
    folder = CACHE / name
    python = folder / "bin" / "python"

    def install() -> None:
        if not python.exists():
            run(sys.executable, "-m", "venv", folder)
        pip_install(python, *packages)
        if without_dependencies:
            pip_install(python, "--no-deps", *without_dependencies)

    _once(folder, [*packages, *without_dependencies], install)
    return python


def conda_env(name: str, packages: Sequence[str], *from_pip: Sequence[str]) -> Path:
    """The prefix of a conda-forge environment that holds these packages, then each `pip install`."""
    folder = CACHE / name

    def install() -> None:
        if not shutil.which("micromamba"):
            raise RuntimeError(f"{name} comes from conda-forge: install micromamba and put it on PATH")
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, "-c", "conda-forge", *packages)
        for arguments in from_pip:
            run(folder / "bin" / "python", "-m", "pip", "install", "--quiet", *arguments)

    return _once(folder, [*packages, *chain(*from_pip)], install)


def system_programs(*names: str, packages: Sequence[str] = ()) -> None:
    """Install the missing ones of these programs, from `packages` or the Debian packages of their names."""
    if missing := [name for name in names if not shutil.which(name)]:
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        run(*sudo, "apt-get", "update", "-qq")
        run(*sudo, "apt-get", "install", "-qq", "--yes", "--no-install-recommends", *(packages or missing))


def full_env() -> Path:
    """The interpreter that has the peers, the test tools and the linters."""
    system_programs("flac", "ffmpeg", "sox", "chromium")
    files = ("tests/requirements.txt", "tests/full/requirements.txt", "bench/requirements.txt")
    return python_env("full", requirements(*files))


def packaging_env() -> Path:
    """The interpreter that has the tools to build and audit a wheel."""
    return python_env("packaging", ["maturin==1.17.3", "ziglang==0.15.2", "auditwheel==6.8.2"])


def build_package(release: bool = False) -> None:
    """Build the command, and put the native module into `python/voxmill`."""
    run("cargo", "build", "--workspace", *(["--release"] if release else []))
    built = TARGET / ("release" if release else "debug")
    module = ROOT / "python" / "voxmill" / "_native.abi3.so"
    module.unlink(missing_ok=True)  # Writing in place would crash a process that has it loaded.
    shutil.copy(built / ("lib_native.dylib" if sys.platform == "darwin" else "lib_native.so"), module)
