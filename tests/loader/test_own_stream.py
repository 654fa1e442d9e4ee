"""A stream that is written in Rust, outside the loader's crate. `cargo test` builds the example."""

import json
import subprocess

import numpy as np

from environments import TARGET
from voxmill import Loader


def test_the_example_gives_the_level_of_the_loaders_crops(manifest):
    example = TARGET / "debug/examples/loudness_stream"
    lines = subprocess.run(
        [example, manifest], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    for line, batch in zip(lines, Loader(manifest, features="waveform", batch_size=4, crop=1), strict=True):
        shape, levels = map(json.loads, line.replace("] [", "]\n[").splitlines())
        for got, samples, length in zip(
            np.reshape(levels, shape), batch.inputs, batch.input_lengths, strict=True
        ):
            power = np.square(samples[: length // 1600 * 1600]).reshape(-1, 1600).mean(1)
            assert (
                np.allclose(got[: len(power)], 10 * np.log10(power), atol=1e-3)
                and not got[len(power) :].any()
            )
