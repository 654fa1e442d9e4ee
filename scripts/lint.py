"""Check formatting, lints and types."""

from environments import full_env, run

if __name__ == "__main__":
    python = full_env()
    run("cargo", "fmt", "--all", "--check")
    run("cargo", "clippy", "--workspace", "--all-targets", "--quiet", "--", "--deny", "warnings")
    run(python, "-m", "ruff", "format", "--check")
    run(python, "-m", "ruff", "check")
    run(python, "-m", "mypy")
