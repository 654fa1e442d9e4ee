import os
import subprocess
import sys

from support import ROOT, python


def test_pip_installs_the_library_and_the_command(tmp_path):
    # The dev profile is built already; the release one differs only in taking minutes.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["MATURIN_PEP517_ARGS"] = "--profile dev"

    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, env=env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(sys.executable, "-m", "venv", "fresh")
    programs = tmp_path / "fresh/bin"
    run(programs / "pip", "install", "--quiet", ROOT)
    assert {line.split("=")[0].split()[0] for line in run(programs / "pip", "freeze").splitlines()} == {
        "numpy",
        "voxmill",
    }
    assert "12 utterances" in run(programs / "voxmill", "demo")
    source = "import voxmill; print(sum(map(len, voxmill.Loader('voxmill-demo/data'))))"
    assert run(programs / "python", "-c", source) == "12\n"


def test_the_stubs_match_the_native_module():
    done = python("-m", "mypy.stubtest", "voxmill._native", "--mypy-config-file", "pyproject.toml", cwd=ROOT)
    assert done.stdout.startswith("Success")
