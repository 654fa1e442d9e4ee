"""Converting alignments, and reading compressed features."""

from __future__ import annotations

import subprocess
import sys
from functools import partial
from pathlib import Path

from cases import Context, Outcome, Timed, register

sys.path.append(str(Path(__file__).resolve().parent.parent / "scripts"))
from environments import SHARED
from references import kaldi_programs

EXPERIMENT = SHARED / "data/kaldi/punjabi/exp/tri1_ali"
GZIP_BYTES = 100_000_000


def alignments(ctx: Context) -> Path:
    """100 MB of gzip, in binary form: stretches of real alignments, with ids moved at random.

    A digits model uses few ids. Moving them gives the variety of a large model's alignments.
    """
    import gzip

    import numpy as np

    from voxmill import kaldi

    path = ctx.data / "kaldi" / "ali.gz"
    if not path.exists():
        rng, count = (
            np.random.default_rng(0),
            kaldi.TransitionModel(EXPERIMENT / "final.mdl").num_transition_ids,
        )
        real = np.concatenate([ids for _, ids in kaldi.read(f"ark:{EXPERIMENT}/ali.*.gz")])
        starts = rng.integers(len(real) - 1200, size=4000)
        moved = ((real[at : at + 1200] + rng.integers(count)) % count + 1 for at in starts)
        kaldi.write(ctx.scratch / "part", ((f"u{n}", ids) for n, ids in enumerate(moved)))
        member = gzip.compress((ctx.scratch / "part").read_bytes(), 6)
        path.parent.mkdir(exist_ok=True)
        (ctx.scratch / "ali.gz").write_bytes(member * (GZIP_BYTES // len(member) + 1))
        (ctx.scratch / "ali.gz").rename(path)
    return path


def ali_to_pdf(ours: bool, ctx: Context) -> Timed:
    source = alignments(ctx)
    program = (
        [sys.executable, "-m", "voxmill", "kaldi", "ali-to-pdf"]
        if ours
        else [kaldi_programs() / "ali-to-pdf"]
    )
    command = [*program, EXPERIMENT / "final.mdl", f"ark:gunzip -c {source}|", f"ark:{ctx.scratch}/pdf.ark"]
    if not ours:
        ctx.notes["version"] = "kaldi 5.5.1172"

    def run() -> Outcome:
        subprocess.run(command, check=True)
        return Outcome(source.stat().st_size / 1e6)

    return run


def compressed_archive(ctx: Context) -> str:
    """Real 80-bin features, over and over: 160 MB in Kaldi's default compressed form."""
    import voxmill
    from voxmill import kaldi

    clips = sorted((ctx.data / "LibriSpeech").rglob("*.flac"))[:100]
    features = [voxmill.Fbank()(voxmill.read_audio(clip)[0]) for clip in clips]
    specifier = f"ark:{ctx.scratch}/feats.ark"
    kaldi.write(specifier, ((f"u{n}", features[n % len(features)]) for n in range(1600)), compress=True)
    return specifier


def read_voxmill(ctx: Context) -> Timed:
    from voxmill import kaldi

    specifier = compressed_archive(ctx)
    return lambda: Outcome(sum(len(matrix) for _, matrix in kaldi.read(specifier)))


def read_kaldi_native_io(ctx: Context) -> Timed:
    from kaldi_native_io import SequentialFloatMatrixReader

    specifier = compressed_archive(ctx)
    return lambda: Outcome(sum(len(matrix) for _, matrix in SequentialFloatMatrixReader(specifier)))


register("ali_to_pdf", "voxmill", "gzip MB", "voxmill", partial(ali_to_pdf, True))
register("ali_to_pdf", "kaldi", "gzip MB", "json", partial(ali_to_pdf, False))
register("compressed_ark", "voxmill", "frames", "voxmill.kaldi", read_voxmill)
register("compressed_ark", "kaldi_native_io", "frames", "kaldi_native_io", read_kaldi_native_io)
