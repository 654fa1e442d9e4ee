"""Build the fuzz targets, seed them, and run each. Arguments after `--` go to libFuzzer."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from environments import ROOT, build_package, full_env, run

WORK = ROOT / "target" / "fuzzing"
MEMORY_BYTES = 1 << 30
HANG_SECONDS = 10
COVERAGE = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"]
# Each target with its longest input.
TARGETS = {
    **dict.fromkeys(["wav", "aiff", "au", "sphere", "gsm", "flac_lanes", "ark", "scp", "transitions"], 4096),
    **dict.fromkeys(["json", "csv", "folder", "cues", "checkpoint", "lexicon", "state"], 4096),
    **dict.fromkeys(["model", "pt", "parquet", "tar", "dataset", "mpeg", "mp4", "matroska", "ogg"], 16384),
    "archive": 16384,
    "pattern": 32,
    "flac": 65536,
}


def build(sanitize: bool) -> Path:
    # Naming the target keeps the instrumentation out of build scripts and macros.
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()
    flags = ["-Cpasses=sancov-module", *(f"-Cllvm-args=-sanitizer-coverage-{flag}" for flag in COVERAGE)]
    features = "targets,libfuzzer-sys/link_libfuzzer,voxmill-corpus/parquet"
    what = ["-p", "voxmill-fuzz", "--example", "fuzz", "--features", features]
    where = ["--profile", "fuzz", "--target", host, "--target-dir", str(WORK)]
    # Sanitizers are an unstable feature, which a stable compiler has behind this variable.
    env = {"RUSTC_BOOTSTRAP": "1"} if sanitize else {}
    flags += ["-Zsanitizer=address"] * sanitize
    run("cargo", "build", *what, *where, env=os.environ | env | {"RUSTFLAGS": " ".join(flags)})
    return WORK / host / "fuzz" / "examples" / "fuzz"


def limit_memory() -> None:
    """A cap on addresses also catches memory that is asked for and never touched."""
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def fuzz(program: Path, target: str, seconds: int, sanitize: bool, for_libfuzzer: list[str]) -> bool:
    """Whether the target ran with no finding."""
    corpus, findings = WORK / "corpus" / target, WORK / "findings" / target
    for folder in (corpus, findings, WORK / "seeds" / target):
        folder.mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={seconds}", f"-max_len={TARGETS[target]}", f"-timeout={HANG_SECONDS}"]
    flags += [f"-artifact_prefix={findings}/", "-print_final_stats=1", "-verbosity=0", *for_libfuzzer]
    # The sanitizer reserves terabytes of addresses, so libFuzzer then watches each allocation and their sum.
    flags += [f"-rss_limit_mb={MEMORY_BYTES >> 20}", "-detect_leaks=0"] * sanitize
    replays = any(not argument.startswith("-") for argument in for_libfuzzer)
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as scratch:
        env = {"FUZZ_TARGET": target, "TMPDIR": scratch, "XDG_CACHE_HOME": scratch, "MALLOC_ARENA_MAX": "1"}
        env["ASAN_OPTIONS"] = "detect_leaks=0:quarantine_size_mb=64"
        inputs = [] if replays else [corpus, WORK / "seeds" / target]
        print(f"== {target}", file=sys.stderr, flush=True)
        done = subprocess.run(
            [program, *flags, *inputs], env=os.environ | env, preexec_fn=None if sanitize else limit_memory
        )
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)} [default: all]")
    parser.add_argument("--seconds", type=int, default=180, help="for each target")
    parser.add_argument("--sanitize", action="store_true", help="build with AddressSanitizer")
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    options, for_libfuzzer = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no such target: {', '.join(unknown)}")
    if not (WORK / "seeds").exists():
        build_package()
        env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
        run(full_env(), "fuzz/seeds.py", WORK / "seeds", env=env)
    program = build(options.sanitize)
    targets = options.targets or list(TARGETS)
    if failed := [
        target
        for target in targets
        if not fuzz(program, target, options.seconds, options.sanitize, for_libfuzzer)
    ]:
        sys.exit(f"findings in {', '.join(failed)}: see {WORK / 'findings'}")


if __name__ == "__main__":
    main()
