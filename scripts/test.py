"""Build voxmill and run its tests, installing what they need. Other arguments go to pytest."""

import argparse
import subprocess
import sys

from environments import build_package, full_env, python_env, requirements, run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add the peers, the servers and real corpora")
    options, for_pytest = parser.parse_known_args()
    python = full_env() if options.full else python_env("plain", requirements("tests/requirements.txt"))
    build_package()
    run("cargo", "test", "--workspace", "--quiet")
    run(python, "-m", "pytest", "-q", *([] if options.full else ["--ignore=tests/full"]), *for_pytest)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
