"""What the scenarios share. Each notes the rows that its model gets, and returns those notes."""

import os
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import voxmill

SOURCE, ROOT = sys.argv[1], Path(sys.argv[2])
RANK, WORLD_SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
#: The folder of this job, and that of the job on one process, which ran before any other.
FOLDER, FIRST_FOLDER = ROOT / str(WORLD_SIZE), ROOT / "1"
_log = []


def note(stage, rows):
    if len(rows):
        _log.append([stage, [f"u{number}" for number in rows.tolist()]])


def logged(run, *args, **kwargs):
    """What was noted while `run` ran."""
    _log.clear()
    run(*args, **kwargs)
    wait()
    return list(_log)


def refusal(run, *args, **kwargs):
    """The message that `run` is refused with."""
    try:
        run(*args, **kwargs)
    except (voxmill.Error, AttributeError) as error:
        return str(error)
    return "it was not refused"


def wait():
    if WORLD_SIZE > 1:
        dist.barrier()


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(8, 1)

    def forward(self, input_features, row, **_):
        note("train" if self.training else "valid", row)
        return self.layer(input_features).square().sum() * 1e-4
