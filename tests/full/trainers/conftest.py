"""Runs the jobs in `jobs/`, each once: importing the frameworks takes longer than all their scenarios."""

import json
import os
import socket
import subprocess
import time
from functools import cache
from pathlib import Path

import pytest

from loader_support import make_corpus
from references import frameworks_python
from support import ROOT
from trainer_support import ROWS

JOBS = Path(__file__).parent / "jobs"
TRAINERS = os.environ.get(
    "VOXMILL_TRAINERS", "torchdata accelerate transformers speechbrain lightning"
).split()
ENVIRONMENT = {
    "PYTHONPATH": f"{ROOT / 'python'}{os.pathsep}{ROOT / 'tests'}",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "JAX_PLATFORMS": "cpu",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def run_together(folder, commands):
    """Runs each pair of arguments and variables at once. One failure ends all."""
    folder.mkdir(exist_ok=True)
    with (folder / "output.txt").open("w") as output:
        options = {"cwd": folder, "stdout": output, "stderr": output}
        processes = [
            subprocess.Popen(
                [frameworks_python(), *map(str, arguments)], env=os.environ | ENVIRONMENT | env, **options
            )
            for arguments, env in commands
        ]
    try:
        deadline = time.monotonic() + 900
        while None in (statuses := [one.poll() for one in processes]) and not any(statuses):
            assert time.monotonic() < deadline
            time.sleep(0.1)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert statuses == [0] * len(processes), (folder / "output.txt").read_text()[-4000:]


def results_in(folder, count):
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(count)]


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("corpus"), ROWS)


@pytest.fixture(scope="session")
def results(source, tmp_path_factory):
    """`results(trainer, count)`: what each of `count` processes found, by scenario."""
    root = tmp_path_factory.mktemp("trainers")

    @cache
    def with_torch(count):
        """The results, or the failure, which is kept so that the job never runs twice."""
        if count > 1:
            with_torch(1)  # It leaves the checkpoints that are resumed on other ranks.
        group = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port()), "GROUP_RANK": "0"}
        group |= {"WORLD_SIZE": str(count), "LOCAL_WORLD_SIZE": str(count)}
        places = [group | {"RANK": str(rank), "LOCAL_RANK": str(rank)} for rank in range(count)]
        command = [JOBS / "run.py", source, root, *TRAINERS]
        try:
            run_together(root / str(count), [(command, place if count > 1 else {}) for place in places])
        except AssertionError as failure:
            return str(failure)
        return results_in(root / str(count), count)

    @cache
    def with_own_loop(framework, count):
        folder, port = root / f"{framework}{count}", free_port()
        command = [JOBS / "own_loop.py", source, folder, framework]
        if framework == "jax":
            run_together(folder, [([*command, port, count, rank], {}) for rank in range(count)])
        else:
            launcher = ["-m", "paddle.distributed.launch", "--host=127.0.0.1", f"--master=127.0.0.1:{port}"]
            run_together(folder, [([*launcher, f"--nproc_per_node={count}", *command], {})])
        return results_in(folder, count)

    def of(trainer, count):
        if trainer in ("jax", "paddle"):
            return with_own_loop(trainer, count)
        if isinstance(ranks := with_torch(count), str):
            pytest.fail(ranks, pytrace=False)
        return [rank[trainer] for rank in ranks]

    return of
