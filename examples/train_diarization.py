"""Train a small model that tells who speaks when, on recordings with RTTM files beside them.

pip install torch
python examples/train_diarization.py meetings
"""

import argparse
import itertools

import torch

import voxmill
from voxmill.streams import Activity, Audio

SPEAKERS = 3


def data(meetings: str) -> voxmill.Loader:
    windows = voxmill.Manifest.read(meetings).windows(10, step=5)
    streams = {"mel": Audio(features="speechbrain", cmvn="utterance"), "who": Activity(100, SPEAKERS)}
    return voxmill.Loader(
        windows, streams=streams, crop=5, speed=[0.9, 1, 1.1], batch_size=8, framework="torch"
    )


def loss_of(logits: torch.Tensor, who: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The model may give a row's speakers in any order, so each row counts with its best."""
    losses = [
        torch.nn.functional.binary_cross_entropy_with_logits(logits[..., order], who, reduction="none")
        for order in map(list, itertools.permutations(range(SPEAKERS)))
    ]
    return (torch.stack(losses).mean(3) * mask).sum(2).min(0).values.sum() / mask.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("meetings")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()

    torch.manual_seed(0)
    loader = data(args.meetings)
    layers = torch.nn.Conv1d(80, 32, 15, padding=7), torch.nn.ReLU()
    model = torch.nn.Sequential(*layers, torch.nn.Conv1d(32, SPEAKERS, 15, padding=28, dilation=4))
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for epoch in range(args.epochs):
        losses = []
        for batch in loader:
            # Centred features have one frame more than the labels.
            logits = model(batch["mel"].transpose(1, 2)).transpose(1, 2)[:, : batch["who"].shape[1]]
            loss = loss_of(logits, batch["who"].float(), batch.mask("who"))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            losses.append(loss.item())
        print(f"epoch {epoch}: loss {sum(losses) / len(losses):.3f}")


if __name__ == "__main__":
    main()
