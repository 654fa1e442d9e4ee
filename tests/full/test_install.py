"""Each way to install, from outside the checkout and into a fresh environment.

They use the dev profile and the checkout's target folder, so that the dependencies are built already.
"""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from environments import TARGET, packaging_env
from support import ROOT, python

ENV = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
ENV |= {"CARGO_TARGET_DIR": str(TARGET), "MATURIN_PEP517_ARGS": "--profile dev"}


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, env=ENV, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return tmp_path_factory.mktemp("install")


@pytest.fixture(scope="module")
def repository(place):
    """The URL of a repository that has the working tree, uncommitted changes included."""
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")
    copy = place / "repository"
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(ROOT / name, copy / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "--all"], ["commit", "--no-verify", "--message=Snapshot"]):
        run("git", *settings, *step, cwd=copy)
    return copy.as_uri()


def pip_install(what, place, work):
    """Install into a new environment, and run the main job from its command and its library."""
    # PyO3 is compiled again for each new path of the interpreter.
    run(sys.executable, "-m", "venv", "--clear", "fresh", cwd=place)
    programs = place / "fresh/bin"
    run(programs / "pip", "install", "--quiet", "--no-cache-dir", what, cwd=work)
    installed = run(programs / "pip", "freeze", cwd=work).splitlines()
    assert {line.split("=")[0].split()[0] for line in installed} == {"numpy", "voxmill"}
    assert "12 utterances" in run(programs / "voxmill", "demo", cwd=work)
    source = "import voxmill; print(sum(map(len, voxmill.Loader('voxmill-demo/data'))))"
    assert run(programs / "python", "-c", source, cwd=work) == "12\n"


def cargo_install(*what, work):
    run("cargo", "install", "--quiet", "--locked", "--debug", "--root", work, *what, cwd=work)
    assert "12 utterances" in run(work / "bin/voxmill", "demo", cwd=work)


def test_the_wheel(place, tmp_path):
    tools = packaging_env().parent
    run(sys.executable, "-m", "venv", "--clear", "fresh", cwd=place)
    run(tools / "maturin", "build", "-i", place / "fresh/bin/python", "--out", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("voxmill-*-cp310-abi3-manylinux*.whl")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    sources = (path for path in ROOT.glob("python/**/*") if path.suffix in (".py", ".pyi", ".typed", ".so"))
    assert {name for name in names if ".dist-info/" not in name} == {
        str(path.relative_to(ROOT / "python")) for path in sources
    }
    assert {"LICENSE", "NOTICE"} <= {name.partition(".dist-info/licenses/")[2] for name in names}
    pip_install(wheel, place, tmp_path)


def test_the_sdist(place, tmp_path):
    run(packaging_env().parent / "maturin", "sdist", "--out", tmp_path, cwd=ROOT)
    pip_install(*tmp_path.glob("*.tar.gz"), place, tmp_path)


def test_pip_from_git(repository, place, tmp_path):
    pip_install(f"git+{repository}", place, tmp_path)


def test_cargo_from_a_path(tmp_path):
    cargo_install("--path", ROOT / "crates/cli", work=tmp_path)


def test_cargo_from_git(repository, tmp_path):
    try:
        cargo_install("--git", repository, "voxmill-cli", work=tmp_path)
    finally:
        # Cargo has moved the command out of the target folder, where other tests run it.
        run("cargo", "build", "--workspace", "--quiet", cwd=ROOT)


def test_the_stubs_match_the_native_module():
    done = python("-m", "mypy.stubtest", "voxmill._native", "--mypy-config-file", "pyproject.toml", cwd=ROOT)
    assert done.stdout.startswith("Success")
