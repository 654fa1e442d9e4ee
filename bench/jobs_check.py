"""Checking a corpus: every file is decoded and compared with its manifest.

Both sides start from the same Lhotse cuts. Throughput is in seconds of audio.
"""

from __future__ import annotations

from functools import partial

from cases import Context, Outcome, Timed, fan_out, register


def check_lhotse(ctx: Context, parallel: bool) -> Timed:
    """`lhotse validate --read-data` uses one core; the parallel case gives it a process on each."""
    from lhotse import load_manifest, validate

    def run() -> Outcome:
        cuts = load_manifest(ctx.data / "cuts.jsonl.gz")
        if parallel:
            listed = list(cuts)
            fan_out(lambda index: validate(listed[index], read_data=True), range(len(listed)), ctx.cores)
        else:
            validate(cuts, read_data=True)
        return Outcome(sum(cut.duration for cut in cuts))

    return run


def check_voxmill(ctx: Context, with_tokenizer: bool) -> Timed:
    import voxmill

    tokenizer = ctx.data / "models" / "unigram500.model" if with_tokenizer else None

    def run() -> Outcome:
        findings = voxmill.check(ctx.data / "cuts.jsonl.gz", tokenizer=tokenizer, threads=ctx.cores)
        ctx.notes["errors"] = findings["errors"]
        return Outcome(findings["decoded_hours"] * 3600)

    return run


register("check", "lhotse", "audio_s", "lhotse", partial(check_lhotse, parallel=False))
register("check", "lhotse-parallel", "audio_s", "lhotse", partial(check_lhotse, parallel=True))
register("check", "voxmill", "audio_s", "voxmill", partial(check_voxmill, with_tokenizer=False))
register("check", "voxmill-tokenizer", "audio_s", "voxmill", partial(check_voxmill, with_tokenizer=True))
