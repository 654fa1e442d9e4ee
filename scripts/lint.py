"""Check formatting, lints, types, and that generated files are up to date."""

import subprocess
import sys

from environments import ROOT, build_package, full_env, run

# What only the features `remote` and `parquet` may bring in.
OPTIONAL = {"hyper", "object_store", "parquet", "reqwest", "ring", "rustls", "tokio"}


def check_without_features() -> None:
    """The workspace turns every feature on, so the library is also checked by itself."""
    tree = ("cargo", "tree", "--package", "voxmill", "--edges", "normal", "--prefix", "none")
    if found := OPTIONAL.intersection(subprocess.check_output(tree, cwd=ROOT, text=True).split()):
        sys.exit(f"without its features, voxmill still depends on {', '.join(sorted(found))}")
    run("cargo", "clippy", "--package", "voxmill", "--quiet", "--", "--deny", "warnings")


if __name__ == "__main__":
    python = full_env()
    run("cargo", "fmt", "--all", "--check")
    everything = ("--workspace", "--all-targets", "--features", "voxmill-fuzz/targets")
    run("cargo", "clippy", *everything, "--quiet", "--", "--deny", "warnings")
    check_without_features()
    build_package()
    run(python, "scripts/generate.py", "--check")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "mypy")
