"""`own_loop.py SOURCE FOLDER paddle`, or `... jax PORT COUNT ID`: a loop that is told no rank."""

import json
import sys
from pathlib import Path

from trainer_support import EPOCHS, MID, training, validation

source, folder, framework, *group = sys.argv[1:]
if framework == "jax":
    import jax

    # Nothing here is summed across processes, and JAX's gloo would listen on the host's own address.
    jax.config.update("jax_cpu_collectives_implementation", None)
    address, count, rank = f"127.0.0.1:{group[0]}", int(group[1]), int(group[2])
    jax.distributed.initialize(
        address, count, rank, [0], cluster_detection_method="deactivate", coordinator_bind_address=address
    )
else:
    import paddle

    rank = paddle.distributed.get_rank()


def train(states, resume=None):
    log, loader = [], training(source, framework=framework)
    if resume:
        loader.load_state_dict(resume)

    def step(stage, batch):
        if not batch.empty:
            log.append([stage, [f"u{number}" for number in batch["row"].tolist()]])

    for epoch in range(loader.epoch, EPOCHS):
        for number, batch in enumerate(loader, 1):
            step("train", batch)
            states[epoch, number] = states[epoch] = loader.state_dict()
        for batch in validation(source, framework=framework):
            step("valid", batch)
    return log


saved = {}
results = {"whole": train(saved), "mid": train({}, saved[MID]), "end": train({}, saved[1])}
Path(folder, f"rank{rank}.json").write_text(json.dumps(results))
