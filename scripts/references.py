"""Real Kaldi, OpenFst, k2 and frameworks, for tests and benchmarks. Each is installed on first use."""

from pathlib import Path

from environments import conda_env, python_env

FRAMEWORKS = [
    "accelerate==1.16.0",
    "asrfront==0.2.2",
    "datasets==5.2.0",
    "jax==0.10.2",
    "jiwer==4.0.0",
    "librosa==0.11.0",
    "lightning==2.6.6",
    "paddlepaddle==3.3.1",
    "speechbrain==1.1.2",
    "torch==2.11.0",
    "torchaudio==2.11.0",
    "torchcodec==0.11.1",
    "torchdata==0.11.0",
    "transformers==5.27.1",
]


def frameworks_python() -> Path:
    """Apart from the peers, since transformers needs an older `tokenizers` than the benchmark times."""
    return python_env("frameworks", FRAMEWORKS)


def kaldi_programs() -> Path:
    """The folder of Kaldi's and OpenFst's programs."""
    return conda_env("kaldi", ["kaldi=5.5.1172=cpu*"]) / "bin"


def k2_python() -> tuple[Path, dict[str, str]]:
    """An interpreter that has k2, and its variables. Its Python and NumPy are the oldest that we support."""
    needs, wheel = ["torch==1.13.1", "graphviz", "numpy==1.23.*"], ["--no-deps", "-r", "scripts/k2.txt"]
    prefix = conda_env("k2-1.23", ["python=3.10", "pip"], needs, wheel)
    return prefix / "bin" / "python", {"LD_LIBRARY_PATH": str(prefix / "lib")}
