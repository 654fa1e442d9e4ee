"""One process of a job: `run.py SOURCE FOLDER MODULE...` runs each module's scenarios, in order."""

import importlib
import json
import os
import sys
import warnings
from datetime import timedelta

import torch.distributed as dist
from common import FOLDER, RANK, WORLD_SIZE

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir(exist_ok=True)
    os.chdir(FOLDER)
    if WORLD_SIZE > 1:
        dist.init_process_group("gloo", timeout=timedelta(seconds=90))
    results = {}
    for module in sys.argv[3:]:
        results[module] = importlib.import_module(f"with_{module}").scenarios()
        (FOLDER / f"rank{RANK}.json").write_text(json.dumps(results))
    if WORLD_SIZE > 1:
        dist.destroy_process_group()
