"""Fbank epochs from Lhotse's own data, as in jobs_epoch.py, beside Lhotse's loader on the same files.

epoch_shar        Shar, with FLAC in its tars
epoch_mixed       cuts that were each mixed with another at 10 to 20 dB, as icefall mixes MUSAN in
epoch_perturbed   cuts of which a third each have the speeds 0.9, 1.0 and 1.1
"""

from __future__ import annotations

import random
from collections.abc import Callable
from functools import partial
from typing import Any

from cases import Context, Timed, register
from jobs_epoch import LHOTSE, SPEEDS, epoch, lhotse_loader, repeated
from jobs_shards import from_shards, shar_batches, voxmill_batches, write_shar


def mixed(cuts: list[Any], rng: random.Random) -> list[Any]:
    def noise(seconds: float) -> Any:
        other = rng.choice(cuts).drop_supervisions()
        return other.truncate(duration=min(other.duration, seconds))

    return [cut.mix(noise(cut.duration), snr=rng.uniform(10, 20), preserve_id="left") for cut in cuts]


def perturbed(cuts: list[Any], rng: random.Random) -> list[Any]:
    return [cut if (speed := rng.choice(SPEEDS)) == 1 else cut.perturb_speed(speed) for cut in cuts]


def from_cuts(change: Callable[[list[Any], random.Random], list[Any]], is_ours: bool, ctx: Context) -> Timed:
    from lhotse import CutSet

    cuts, path = list(CutSet.from_file(ctx.data / "cuts.jsonl.gz")), ctx.scratch / "cuts.jsonl.gz"
    CutSet.from_cuts(change(cuts, random.Random(0))).to_file(path)
    theirs = partial(repeated, partial(lhotse_loader, in_scratch=True))
    return epoch(partial(voxmill_batches, path) if is_ours else theirs, "fbank", ctx)


def from_shar(ctx: Context) -> Timed:
    return from_shards(write_shar, partial(voxmill_batches, ctx.scratch / "shar"), ctx)


OURS = "voxmill lhotse"
register("epoch_shar", "voxmill", "audio_s", OURS, from_shar)
register(
    "epoch_shar",
    "lhotse",
    "audio_s",
    LHOTSE,
    partial(from_shards, write_shar, partial(repeated, shar_batches)),
)
for job, change in (("epoch_mixed", mixed), ("epoch_perturbed", perturbed)):
    register(job, "voxmill", "audio_s", OURS, partial(from_cuts, change, True))
    register(job, "lhotse", "audio_s", LHOTSE, partial(from_cuts, change, False))
