import json
import os
import socket
import subprocess
import sys

import numpy as np
import psutil
import torch

from support import ROOT


def torchrun(processes, dataset, run):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        place = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={processes}", *place]
    env = os.environ | {
        "PYTHONPATH": str(ROOT / "python"),
        "GLOO_SOCKET_IFNAME": "lo",
        "CUDA_VISIBLE_DEVICES": "",
    }
    example = [ROOT / "examples/train_ctc.py", dataset, run, "--epochs=2", "--save-every=4"]
    return subprocess.Popen([*launcher, *example], env=env, stdout=subprocess.PIPE, text=True)


def take_logs(run):
    records = []
    for log in run.glob("rank*.jsonl"):
        records += map(json.loads, log.read_text().splitlines())
        log.unlink()
    return sorted(records, key=lambda record: record["step"])


def test_killed_on_two_processes_and_finished_on_three(librispeech, every_id, tmp_path):
    with torchrun(2, librispeech, tmp_path) as first:
        assert any(line.startswith("epoch 0, step 12") for line in first.stdout)
        for process in psutil.Process(first.pid).children():
            process.kill()
        first.kill()
    saved = torch.load(tmp_path / "checkpoint.pt")
    assert saved["loader"]["epoch"] == 0 and saved["loader"]["batches"] == 2 * saved["step"]
    before = [record for record in take_logs(tmp_path) if record["step"] <= saved["step"]]

    with torchrun(3, librispeech, tmp_path) as second:
        second.communicate(timeout=300)
    assert second.returncode == 0
    records = before + take_logs(tmp_path)
    for epoch in (0, 1):
        assert (
            sorted(key for record in records if record["epoch"] == epoch for key in record["ids"]) == every_id
        )
    losses = [record["loss"] for record in records if record["ids"]]
    assert np.mean(losses[-10:]) < 0.5 * np.mean(losses[:4])
