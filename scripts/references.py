"""Real Kaldi, OpenFst and k2, for tests and benchmarks. Each is installed on first use."""

from pathlib import Path

from environments import conda_env


def kaldi_programs() -> Path:
    """The folder of Kaldi's and OpenFst's programs."""
    return conda_env("kaldi", ["kaldi=5.5.1172=cpu*"]) / "bin"


def k2_python() -> tuple[Path, dict[str, str]]:
    """An interpreter that has k2, and the variables that it needs. k2's wheel is for Python 3.9."""
    prefix = conda_env("k2", ["python=3.9", "pip"], ["k2==1.23.4", "numpy<2", "sentencepiece"])
    return prefix / "bin" / "python", {"LD_LIBRARY_PATH": str(prefix / "lib")}
