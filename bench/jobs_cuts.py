"""Fbank epochs from Lhotse's own data, as in jobs_epoch.py. Both loaders read the same files.

epoch_shar        Shar with FLAC, in 8 shards
epoch_mixed       each utterance with noise at 10 to 20 dB, as `CutSet.mix` writes it
epoch_perturbed   a third of the utterances at each of the speeds 0.9, 1.0 and 1.1
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from cases import Context, Timed, register
from jobs_epoch import LHOTSE, SPEEDS, Loader, epoch, lhotse_loader, repeated
from jobs_shards import shar_batches, voxmill_batches, write_shar

CUTS = "cuts.jsonl.gz"


def mixed(cuts: Any) -> Any:
    """Other utterances, without their transcripts, stand in for MUSAN."""
    return cuts.mix(cuts.drop_supervisions().to_eager(), snr=(10, 20), preserve_id="left")


def perturbed(cuts: Any) -> Any:
    from lhotse import CutSet

    speeds = ((cut, SPEEDS[number % len(SPEEDS)]) for number, cut in enumerate(cuts))
    return CutSet.from_cuts(cut if speed == 1 else cut.perturb_speed(speed) for cut, speed in speeds)


def write_cuts(change: Callable[[Any], Any], ctx: Context) -> None:
    from lhotse import CutSet

    change(CutSet.from_file(ctx.data / CUTS).to_eager()).to_file(ctx.scratch / CUTS)


def with_voxmill(write: Callable[[Context], None], name: str, ctx: Context) -> Timed:
    """The cache is empty, so the time includes listing Shar's tars."""
    write(ctx)
    os.environ["XDG_CACHE_HOME"] = str(ctx.scratch / "cache")
    return epoch(partial(voxmill_batches, ctx.scratch / name), "fbank", ctx)


def with_lhotse(write: Callable[[Context], None], loader: Loader, ctx: Context) -> Timed:
    write(ctx)
    return epoch(partial(repeated, loader), "fbank", ctx)


of_scratch = partial(lhotse_loader, in_scratch=True)
for job, write, name, loader in (
    ("epoch_shar", write_shar, "shar", shar_batches),
    ("epoch_mixed", partial(write_cuts, mixed), CUTS, of_scratch),
    ("epoch_perturbed", partial(write_cuts, perturbed), CUTS, of_scratch),
):
    register(job, "voxmill", "audio_s", "voxmill", partial(with_voxmill, write, name))
    register(job, "lhotse", "audio_s", LHOTSE, partial(with_lhotse, write, loader))
