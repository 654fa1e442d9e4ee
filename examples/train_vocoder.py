"""Train a toy vocoder on mel spectrograms, with the waveform of the same crop as its target.

pip install torch
python examples/train_vocoder.py LJSpeech-1.1
"""

import argparse

import torch

import voxmill
from voxmill.streams import Audio

BINS, HOP = 80, 256


def data(source: str) -> voxmill.Loader:
    # As in HiFi-GAN, each whole recording is scaled to a peak of 0.95, and then 8,192 samples are taken.
    mel = Audio(features="hifigan", trim_db=40, peak_db=-0.45, level_of="row")
    streams = {"mel": mel, "wave": Audio(peak_db=-0.45, level_of="row")}
    return voxmill.Loader(
        source, streams=streams, crop=8192 / 22050, short="pad", batch_size=16, framework="torch"
    )


def log_spectrum(wave: torch.Tensor) -> torch.Tensor:
    return torch.stft(wave, 512, window=torch.hann_window(512), return_complex=True).abs().clamp(1e-4).log()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("source")
    parser.add_argument("--epochs", type=int, default=40)
    args = parser.parse_args()

    torch.manual_seed(0)
    loader = data(args.source)
    model = torch.nn.Sequential(
        torch.nn.Conv1d(BINS, 64, 3, padding=1), torch.nn.GELU(), torch.nn.ConvTranspose1d(64, 1, HOP, HOP)
    )
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    for epoch in range(args.epochs):
        for batch in loader:
            wave = model(batch["mel"].transpose(1, 2))[:, 0]
            loss = (log_spectrum(wave) - log_spectrum(batch["wave"])).abs().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
