"""Train a small denoiser on speech that is mixed with noise anew in each epoch.

pip install torch
python examples/train_denoiser.py LibriSpeech/train-clean-100 musan/noise musan/music
"""

import argparse

import torch

import voxmill
from voxmill.streams import Audio

FFT = 512


def data(speech: str, noises: list[str]) -> voxmill.Loader:
    noisy = Audio(loudness_lufs=-25, noise=noises, noise_probability=1, noise_snr_db=(0, 10))
    streams = {"noisy": noisy, "clean": Audio(loudness_lufs=-25)}
    return voxmill.Loader(speech, streams=streams, crop=1, short="pad", batch_size=16, framework="torch")


def denoise(model: torch.nn.Module, wave: torch.Tensor) -> torch.Tensor:
    """Weighs each bin of the spectrum by what the model gives for it."""
    window = torch.hann_window(FFT)
    spectrum = torch.stft(wave, FFT, window=window, return_complex=True)
    return torch.istft(spectrum * model(spectrum.abs().log1p()), FFT, window=window, length=wave.shape[1])


def snr_db(wave: torch.Tensor, clean: torch.Tensor) -> torch.Tensor:
    return 10 * ((clean.square().sum(1) + 1e-8) / ((wave - clean).square().sum(1) + 1e-8)).log10().mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech")
    parser.add_argument("noises", nargs="+")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    torch.manual_seed(0)
    loader, bins = data(args.speech, args.noises), FFT // 2 + 1
    layers = torch.nn.Conv1d(bins, 64, 3, padding=1), torch.nn.ReLU(), torch.nn.Conv1d(64, bins, 1)
    model = torch.nn.Sequential(*layers, torch.nn.Sigmoid())
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for epoch in range(args.epochs):
        before, after = [], []
        for batch in loader:
            snr = snr_db(denoise(model, batch["noisy"]), batch["clean"])
            optimizer.zero_grad()
            torch.autograd.backward(-snr)
            optimizer.step()
            before.append(snr_db(batch["noisy"], batch["clean"]).item())
            after.append(snr.item())
        print(
            f"epoch {epoch}: SNR from {sum(before) / len(before):.1f} dB to {sum(after) / len(after):.1f} dB"
        )


if __name__ == "__main__":
    main()
