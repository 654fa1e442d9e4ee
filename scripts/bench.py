"""Time voxmill beside its peers and print the ratios. Arguments go to `bench/peers.py run`."""

import os
import sys

from environments import CACHE, ROOT, build_package, full_env, run

if __name__ == "__main__":
    python = full_env()
    build_package(release=True)
    env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    run(python, "bench/peers.py", "run", CACHE / "bench", *sys.argv[1:], env=env)
