import json
import re

import numpy as np
import pytest

import voxmill
from faulty import RATE, letters, manifest, noise, row
from support import command


def stated(folder, count):
    """Rows with known lengths, whose audio does not exist."""
    lengths = np.random.default_rng(0).integers(RATE, 20 * RATE, count)
    rows = [
        {"audio": f"{n}.wav", "sample_rate": RATE, "num_samples": int(length), "text": "ab " * (n % 9)}
        | {"speaker": f"s{n % 7}", "split": "dev" if n % 7 == 0 else "train"}
        for n, length in enumerate(lengths)
    ]
    return manifest(folder, rows), lengths / RATE


def test_figures_match_numpy_and_known_durations_are_reused(tmp_path):
    source, seconds = stated(tmp_path, 1001)
    stats = voxmill.stats(source, tokenizer=letters(tmp_path))
    assert (stats["utterances"], stats["speakers"], stats["unmeasured"]) == (1001, 7, 0)
    assert stats["hours"] == pytest.approx(seconds.sum() / 3600)
    assert stats["splits"]["dev"] == {
        "utterances": 143,
        "hours": pytest.approx(seconds[::7].sum() / 3600),
        "speakers": 1,
    }
    assert stats["top_speakers"][0][0] == f"s{np.argmax([seconds[n::7].sum() for n in range(7)])}"
    spread = stats["seconds"]
    ranks = [spread[name] for name in ("min", "p5", "median", "p95", "p99", "max")]
    assert ranks == pytest.approx(np.percentile(seconds, [0, 5, 50, 95, 99, 100]), abs=1e-4)
    assert spread["bins"] == np.bincount((seconds / spread["bin_width"]).astype(int)).tolist()
    assert stats["transcripts"]["tokens"]["mean"] == pytest.approx(
        np.mean([3 * (n % 9) for n in range(1001)])
    )
    assert json.loads(command("stats", source, "--json").stdout) == voxmill.stats(source)
    assert re.search(r"dev: 143 utterances, [\d.]+ min, 1 speaker\n", command("stats", source).stdout)


def test_padding_is_that_of_a_real_epoch(tmp_path):
    whole = row(tmp_path, "a", noise("a", 8), suffix=".wav")
    lengths = np.random.default_rng(0).integers(RATE, 8 * RATE, 600)
    rows = [
        whole | {"id": f"u{n}", "start": 0, "num_samples": int(length)} for n, length in enumerate(lengths)
    ]
    source = manifest(tmp_path, rows)
    [planned] = [at for at in voxmill.stats(source)["padding"] if at["max_duration"] == 200]
    sizes = [batch.inputs.size for batch in voxmill.Loader(source, features="waveform", max_duration=200)]
    assert planned["padding"] == pytest.approx(1 - lengths.sum() / sum(sizes), abs=0.01)
    assert 600 / planned["utterances_per_batch"] == pytest.approx(len(sizes), abs=1)
    assert planned["padding_unsorted"] > 0.35


def test_rows_of_unknown_length_are_counted_apart(tmp_path):
    source = manifest(tmp_path, [{"audio": "gone.wav", "text": "a"}, row(tmp_path, "a", rate=8000)])
    done = command("stats", source, "--json", "--html", tmp_path / "report.html")
    stats = json.loads(done.stdout)
    assert (stats["utterances"], stats["unmeasured"], stats["sample_rates"]) == (2, 1, {"8000": 1})
    assert stats["hours"] == pytest.approx(1 / 3600)
    assert "gone.wav" in done.stderr


def test_the_report_is_the_same_on_every_run_and_spares_its_source(tmp_path):
    source, _ = stated(tmp_path, 3000)
    for threads in (1, 3):
        voxmill.stats(source, html=tmp_path / f"{threads}.html", threads=threads)
    assert (tmp_path / "1.html").read_bytes() == (tmp_path / "3.html").read_bytes()
    command("stats", source, "--html", source, status=2)


def test_hours_and_speakers_by_language(tmp_path):
    spoken = [("de", "a", 1800), ("de", "b", 1800), ("<zh>", "a", 7200), (None, "c", 60), ("de", "a", 900)]
    rows = [
        {"audio": f"{n}.wav", "language": language, "speaker": speaker, "duration": seconds}
        for n, (language, speaker, seconds) in enumerate(spoken)
    ]
    assert voxmill.stats(manifest(tmp_path, rows))["languages"] == {
        "de": {"utterances": 3, "hours": 1.25, "speakers": 2},
        "<zh>": {"utterances": 1, "hours": 2.0, "speakers": 1},
    }
    shown = command("stats", manifest(tmp_path, rows), "--html", tmp_path / "page.html").stdout
    assert re.search(r"languages:\n  <zh>: 1 utterance, .*\n  de: 3 utterances, .*, 2 speakers", shown)
    assert re.search("By language.*&lt;zh&gt;", (tmp_path / "page.html").read_text())
