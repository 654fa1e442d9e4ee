"""Train a small model to tell speakers apart, and print its accuracy on clips that it has not heard.

pip install torch
python examples/train_speakers.py voxceleb/wav

The folder holds SPEAKER/SESSION/CLIP, as VoxCeleb and a split of LibriSpeech do.
"""

import argparse
from functools import partial

import torch

import voxmill
from voxmill.streams import Audio, Class

BINS, WIDTH = 80, 64


def data(folder: str) -> tuple[voxmill.Loader, voxmill.Loader]:
    clips = voxmill.Manifest.read(folder, folder_fields=["speaker", "session"])
    seen, unseen = clips[[row for row in range(len(clips)) if row % 5]], clips[::5]
    who = Class("speaker", sorted({row["speaker"] for row in clips}))
    streams = {"inputs": Audio(features="speechbrain"), "speaker": who}
    load = partial(voxmill.Loader, streams=streams, crop=2, short="repeat", batch_size=32, framework="torch")
    return load(seen, balance="speaker"), load(unseen, shuffle=False)


class Model(torch.nn.Module):  # type: ignore[misc]
    """One layer over frames, then the mean and the deviation over time, as in an x-vector."""

    def __init__(self, speakers: int) -> None:
        super().__init__()
        layers = torch.nn.BatchNorm1d(BINS), torch.nn.Conv1d(BINS, WIDTH, 3), torch.nn.ReLU()
        self.frames = torch.nn.Sequential(*layers)
        self.speakers = torch.nn.Linear(2 * WIDTH, speakers)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        frames = self.frames(inputs.transpose(1, 2))
        scores: torch.Tensor = self.speakers(torch.cat([frames.mean(2), frames.std(2)], 1))
        return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()

    torch.manual_seed(0)
    train, held_out = data(args.folder)
    speakers = len(train.classes["speaker"])
    model = Model(speakers)
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(args.epochs):
        for batch in train:
            loss = torch.nn.functional.cross_entropy(model(batch["inputs"]), batch["speaker"])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    model.eval()
    right = torch.cat([model(batch["inputs"]).argmax(1) == batch["speaker"] for batch in held_out])
    print(f"{speakers} speakers, {len(right)} held-out clips, accuracy {right.float().mean():.3f}")


if __name__ == "__main__":
    main()
