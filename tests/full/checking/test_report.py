"""The report in a real browser, and `check` on real speech."""

import json
import os
import re
import subprocess
from html import unescape

import pytest
import torch

import voxmill
from faulty import everything_wrong, found, letters, manifest, noise, row

MARKUP = "<img src=x onerror=\"document.title='ran'\"></p><script>document.title='ran'</script> &amp;"
# The page's policy allows no script, so it is inspected from a page around it.
INSPECTOR = """<!doctype html><iframe src="report.html" width=%d height=800></iframe><pre></pre><script>
onload = async () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const loaded = audio => new Promise(done => {
    audio.onloadedmetadata = audio.onerror = () => done(audio.duration);
    audio.load();
  });
  document.querySelector("pre").textContent = JSON.stringify({
    title: page.title,
    sections: all("section").map(section => section.id),
    groups: all("details").map(group => group.dataset.kind),
    text: page.body.textContent,
    transcripts: all(".transcript").map(text => text.textContent),
    scripts: all("script, [onerror]").length,
    sources: all("[src], [href]").map(element => element.getAttribute("src").slice(0, 5)),
    pictures: all("img").map(image => [image.naturalWidth, image.naturalHeight]),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    sounds: await Promise.all(all("audio").map(loaded)),
  });
};
</script>"""


def inspect(folder, width=1200):
    """What Chromium makes of `folder/report.html`."""
    (folder / "inspector.html").write_text(INSPECTOR % width)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *("--allow-file-access-from-files", "--virtual-time-budget=20000", "--dump-dom"),
        f"--user-data-dir={folder / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    page = (folder / "inspector.html").as_uri()
    done = subprocess.run(["chromium", *flags, page], capture_output=True, text=True, timeout=120, check=True)
    return json.loads(unescape(re.search(r"<pre>(.*?)</pre>", done.stdout, re.S)[1]))


def test_a_prepared_corpus_has_every_section_and_clips_that_load(data, tmp_path):
    dataset = tmp_path / "data"
    voxmill.prepare(data / "librispeech", dataset)
    assert inspect(dataset)["sources"] == []
    voxmill.stats(dataset, html=tmp_path / "report.html")
    page = inspect(tmp_path)
    assert page["sections"] == ["faults", "hours", "lengths", "padding", "clips"]
    assert set(page["sources"]) == {"data:"}
    assert len(page["sounds"]) == 4
    for seconds, (frames, bins) in zip(page["sounds"], page["pictures"], strict=True):
        assert (frames, bins) == (pytest.approx(100 * seconds - 2, abs=1), 80)
    assert set(page["transcripts"]) <= {one["text"] for one in voxmill.Manifest.read(dataset)}


def test_faults_are_grouped_and_fit_a_phone(tmp_path):
    source, errors, warnings = everything_wrong(tmp_path)
    voxmill.check(source, html=tmp_path / "report.html")
    page = inspect(tmp_path, width=380)
    assert page["groups"] == list(dict.fromkeys(kind for kind, _ in errors + warnings))
    assert page["overflow"] == 0


def test_markup_in_the_data_stays_text(tmp_path):
    rows = [row(tmp_path, "a", noise("a", 6), id=MARKUP, text=MARKUP, speaker=MARKUP, split=MARKUP)]
    source = manifest(tmp_path, [*rows, {"audio": "<script>.wav"}]).rename(tmp_path / "<b>.jsonl")
    voxmill.check(source, tokenizer=letters(tmp_path), html=tmp_path / "report.html")
    page = inspect(tmp_path)
    assert (page["transcripts"], page["scripts"], page["sources"]) == ([MARKUP], 0, ["data:"] * 2)
    assert page["title"].startswith("<b>.jsonl")
    assert "<script>.wav" in page["text"]


def test_real_speech_has_no_errors(data):
    findings = voxmill.check(data / "librispeech")
    assert (findings["errors"], findings["sound"]) == (0, len(voxmill.Manifest.read(data / "librispeech")))


def test_labels_are_too_long_exactly_when_torch_gives_an_infinite_loss(tmp_path):
    model = letters(tmp_path)
    tokenizer = voxmill.Tokenizer.load(model)
    rows = [row(tmp_path, f"u{n}", noise(f"u{n}", 0.3 + n / 100), text="a llama sees") for n in range(60)]
    subsampler = torch.nn.Sequential(
        torch.nn.Conv1d(80, 1, 3, 2), torch.nn.Conv1d(1, tokenizer.vocab_size, 3, 2)
    )
    infinite = []
    for one in rows:
        features = voxmill.Fbank()(voxmill.read_audio(tmp_path / one["audio"])[0])
        scores = subsampler(torch.from_numpy(features).T).T.log_softmax(1)
        labels = torch.tensor(tokenizer.encode(one["text"]))
        if torch.nn.functional.ctc_loss(scores, labels, (len(scores),), (len(labels),)).isinf():
            infinite.append(("labels_too_long", one["id"]))
    assert 0 < len(infinite) < len(rows)
    assert found(voxmill.check(manifest(tmp_path, rows), tokenizer=model), "error") == infinite
