"""Train a small CTC model on any number of processes, with checkpoints that any number can resume.

voxmill prepare LibriSpeech data
torchrun --standalone --nproc-per-node 2 examples/train_ctc.py data run --split 'train*'
"""

from __future__ import annotations

import argparse
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn

import voxmill

SUBSAMPLING = 4


def make_model(bins: int, vocab_size: int, width: int = 128) -> nn.Module:
    """From `(batch, bins, frames)` to log probabilities `(batch, tokens, frames / 4)`."""
    return nn.Sequential(
        nn.Conv1d(bins, width, 5, stride=2, padding=2),
        nn.GELU(),
        nn.Conv1d(width, width, 5, stride=2, padding=2),
        nn.GELU(),
        nn.Conv1d(width, vocab_size, 3, padding=1),
        nn.LogSoftmax(1),
    )


def loss_of(model: nn.Module, batch: voxmill.Batch) -> Tensor:
    if batch.empty:
        # The other ranks wait for this one's gradients, so it takes the step too, with zeros.
        return model(batch.inputs.new_zeros(1, batch.inputs.shape[2], SUBSAMPLING)).sum() * 0
    scores = model(batch.inputs.transpose(1, 2)).permute(2, 0, 1)
    frames = (batch.input_lengths + SUBSAMPLING - 1) // SUBSAMPLING
    return nn.functional.ctc_loss(scores, batch.tokens, frames, batch.token_lengths, zero_infinity=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("run", type=Path, help="a folder for the checkpoint and the logs")
    parser.add_argument("--split")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--max-duration", type=float, default=60)
    parser.add_argument("--save-every", type=int, default=5, metavar="STEPS")
    args = parser.parse_args()

    on_gpu = torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpu else "gloo")
    loader = voxmill.Loader(
        args.dataset,
        split=args.split,
        max_duration=args.max_duration,
        speed=(0.9, 1.0, 1.1),
        spec_augment=True,
        cmvn="utterance",
        framework="torch",
        pin_memory=on_gpu,
    )
    torch.manual_seed(0)
    model = make_model(80, voxmill.Tokenizer.load(args.dataset / "tokenizer.model").vocab_size).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    step, checkpoint = 0, args.run / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    parallel = nn.parallel.DistributedDataParallel(model)
    args.run.mkdir(parents=True, exist_ok=True)
    with (args.run / f"rank{loader.rank}.jsonl").open("a", buffering=1) as log:
        for epoch in range(loader.epoch, args.epochs):
            for batch in loader:
                loss = loss_of(parallel, batch.to(device, non_blocking=True))
                step += 1
                record = {"epoch": epoch, "step": step, "loss": loss.item(), "ids": batch.ids}
                print(json.dumps(record), file=log)
                optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                optimizer.step()
                if loader.rank == 0 and (step % args.save_every == 0 or loader.epoch > epoch):
                    state = {name: part.state_dict() for name, part in parts.items()}
                    torch.save(state | {"step": step}, args.run / "partial.pt")
                    (args.run / "partial.pt").replace(checkpoint)
                    print(f"epoch {epoch}, step {step}: loss {loss.item():.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
