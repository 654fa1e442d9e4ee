"""Sources, windows and plans, on an input and on one ten times as large, as in jobs_growth.py."""

from __future__ import annotations

import itertools
import json
import os
import tarfile
from functools import partial
from pathlib import Path
from typing import Any

from cases import SAMPLE_RATE, Context, Timed, built, chunks, register
from corpus import read_utterances
from jobs_growth import timed_line
from jobs_whisper import MODEL

#: The smaller sizes: rows that are only listed, and clips that are decoded.
ROWS, CLIPS = 50_000, 100
CUES_PER_TALK = 500

COMMANDS = {
    "srt": "convert {srt} {out}/rows.jsonl",
    "vtt": "convert {vtt} {out}/rows.jsonl",
    "textgrid": "convert {TextGrid} {out}/rows.jsonl",
    "stm": "convert {stm} {out}/rows.jsonl",
    "rttm": "convert {rttm} {out}/rows.jsonl",
    "ctm": "convert {stm} {out}/rows.jsonl --join {words}",
    "gigaspeech": "convert {GigaSpeech} {out}/rows.jsonl",
    "windows": "windows {srt} {out}/rows.jsonl --seconds 30",
    "windows_step": "windows {rttm} {out}/rows.jsonl --seconds 10 --step 5",
    "join": "convert {rows} {out}/rows.jsonl --join {scores}",
    "where": "filter {rows} {out}/rows.jsonl --where 'duration<12' --hours 10",
    "mixed_cuts": "convert {mixed} {out}/rows.jsonl",
    "parquet": "epoch {table}",
    "shar": "epoch {shar}",
    "archive": "pack {archive} {out}/shards",
    "check_model": "check {table} --model " + MODEL + " --language en --ignore duplicate_audio",
    "model": "epoch {table} --model " + MODEL + " --language en --concatenate 30 --timestamps 0.5",
    "epoch_html": "epoch {table} --html {out}/batch.html",
}
#: What only Python does.
PROGRAMS = {
    "from_rows": "Manifest.from_rows(list(Manifest.read('{rows}')))",
    "map": "Manifest.read('{rows}').map(lambda row: dict(text=row['text'].lower()))",
    "balance": "len(Loader('{rows}', balance='speaker'))",
    "concatenate": "len(Loader('{rows}', tokenizer='{model}', concatenate=30))",
}


def clock(seconds: int, mark: str) -> str:
    return f"00:{seconds // 60:02}:{seconds % 60:02}{mark}000"


def annotations(name: str, texts: list[str]) -> dict[str, str]:
    """One talk's file of each kind. A cue lasts 3 s, and one starts every 4 s."""
    cues = [(4 * number, 4 * number + 3, text) for number, text in enumerate(texts)]
    intervals = "".join(f'{start}\n{end}\n"{text}"\n' for start, end, text in cues)
    span = f"0\n{4 * len(cues)}\n"
    grid = f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}<exists>\n1\n"IntervalTier"\n"a"\n'
    return {
        "srt": "".join(f"{a // 4}\n{clock(a, ',')} --> {clock(b, ',')}\n{text}\n\n" for a, b, text in cues),
        "vtt": "WEBVTT\n\n" + "".join(f"{clock(a, '.')} --> {clock(b, '.')}\n{t}\n\n" for a, b, t in cues),
        "TextGrid": f"{grid}{span}{len(cues)}\n{intervals}",
        "stm": "".join(f"{name} 1 s{a % 3} {a} {b} {text}\n" for a, b, text in cues),
        "rttm": "".join(f"SPEAKER {name} 1 {a} 3 <NA> <NA> s{a % 3} <NA> <NA>\n" for a, _, _ in cues),
        "ctm": "".join(f"{name} 1 {a + at} 0.5 word\n" for a, _, _ in cues for at in range(3)),
    }


def write_talks(ctx: Context, texts: list[str], folder: Path) -> None:
    words, audios = [], []
    for number, said in enumerate(chunks(texts, CUES_PER_TALK)):
        files = annotations(name := f"talk{number}", list(said))
        words.append(files.pop("ctm"))
        for kind, text in files.items():
            (folder / kind).mkdir(exist_ok=True)
            (folder / kind / f"{name}.{kind}").write_text(text)
            os.link(ctx.data / "long.flac", folder / kind / f"{name}.flac")
        segments = [
            {
                "sid": f"{name}_S{n}",
                "begin_time": 4 * n,
                "end_time": 4 * n + 3,
                "text_tn": text,
                "subsets": ["{XL}"],
            }
            for n, text in enumerate(said)
        ]
        audios.append({"aid": name, "path": f"srt/{name}.flac", "segments": segments})
    (folder / "words.ctm").write_text("".join(words))
    (folder / "GigaSpeech.json").write_text(json.dumps({"dataset": "GigaSpeech", "audios": audios}))


def write_lines(path: Path, rows: list[dict[str, Any]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_inputs(ctx: Context, factor: int, folder: Path) -> None:
    import pyarrow.parquet
    from lhotse import CutSet

    real = list(itertools.islice(itertools.cycle(read_utterances(ctx.data)), ROWS * factor))
    write_talks(ctx, [one.text[:60].strip() for one in real], folder)
    rows: list[dict[str, Any]] = [
        {"id": f"u{n}", "audio": one.audio, "text": one.text, "speaker": str(n // 100)}
        | {"sample_rate": SAMPLE_RATE, "num_samples": round(one.duration * SAMPLE_RATE)}
        for n, one in enumerate(real)
    ]
    write_lines(folder / "rows.jsonl", rows)
    write_lines(folder / "scores.jsonl", [{"id": row["id"], "cer": 0.1} for row in reversed(rows)])

    cuts, clips = list(CutSet.from_file(ctx.data / "cuts.jsonl.gz")), rows[: CLIPS * factor]
    mix = cuts[0].mix(cuts[1].drop_supervisions(), snr=10).to_dict()
    write_lines(folder / "mixed.jsonl", [mix | {"id": row["id"]} for row in rows[::5]])
    (folder / "shar").mkdir()
    CutSet.from_cuts(cuts[: len(clips)]).to_shar(folder / "shar", {"recording": "original"}, shard_size=CLIPS)
    cells = [{"bytes": Path(row["audio"]).read_bytes(), "path": f"{row['id']}.flac"} for row in clips]
    table = pyarrow.table({"audio": cells, "text": [row["text"] for row in clips]})
    pyarrow.parquet.write_table(table, folder / "table.parquet", row_group_size=CLIPS)
    with tarfile.open(folder / "archive.tgz", "w:gz", compresslevel=1, dereference=True) as archive:
        for row in clips:
            archive.add(row["audio"], f"corpus/{row['id']}.flac")


def run_line(line: str, factor: int, ctx: Context) -> Timed:
    folder = built(ctx.data / f"growth_sources_{factor}", partial(write_inputs, ctx, factor))
    return timed_line(line, folder, factor, ctx)


LINES = {name: f"-m voxmill {line}" for name, line in COMMANDS.items()}
LINES |= {name: f'-c "from voxmill import Loader, Manifest; {program}"' for name, program in PROGRAMS.items()}
for (name, line), factor in itertools.product(LINES.items(), (1, 10)):
    setup = partial(run_line, line, factor)
    register(f"growth_source_{name}", f"voxmill-{factor}x", "sizes", "voxmill", setup, MODEL)
