"""Check formatting, lints and types."""

from environments import full_env, run

if __name__ == "__main__":
    python = full_env()
    run("cargo", "fmt", "--all", "--check")
    everything = ("--workspace", "--all-targets", "--features", "voxmill-fuzz/targets")
    run("cargo", "clippy", *everything, "--quiet", "--", "--deny", "warnings")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "mypy")
