"""`prepare --verify` and `--skip-bad`."""

import voxmill
from faulty import everything_wrong, flip_byte, manifest, row
from support import command


def test_verify_lists_every_fault_and_writes_nothing(tmp_path):
    source, errors, _ = everything_wrong(tmp_path)
    done = command("prepare", source, tmp_path / "data", "--verify", status=1)
    assert all(f"[{kind}]" in done.stderr for kind, _ in errors)
    assert "--skip-bad" in done.stderr
    assert not (tmp_path / "data").exists()


def test_skip_bad_keeps_what_check_keeps_and_says_so(tmp_path):
    source, errors, _ = everything_wrong(tmp_path)
    done = command("prepare", source, tmp_path / "data", "--skip-bad")
    assert f"left out {len(errors)} utterances" in done.stderr
    voxmill.check(source, clean=tmp_path / "clean.jsonl")
    assert list(voxmill.Manifest.read(tmp_path / "data")) == list(
        voxmill.Manifest.read(tmp_path / "clean.jsonl")
    )
    assert "flipped.flac" in (tmp_path / "data/report.html").read_text(encoding="utf-8")
    assert not voxmill.prepare(source, tmp_path / "data", skip_bad=True)["changed"]


def test_skip_bad_does_not_make_an_empty_dataset(tmp_path):
    source = manifest(tmp_path, [{"audio": "gone.wav", "text": "a"}])
    assert (
        "no utterance is valid"
        in command("prepare", source, tmp_path / "data", "--skip-bad", status=1).stderr
    )


def test_only_verify_decodes_and_the_report_says_which_was_done(tmp_path):
    source, report = manifest(tmp_path, [row(tmp_path, key) for key in "ab"]), tmp_path / "data/report.html"
    voxmill.prepare(source, tmp_path / "data")
    assert "has not been decoded" in report.read_text(encoding="utf-8")
    voxmill.prepare(source, tmp_path / "data", verify=True)
    assert "No faults" in report.read_text(encoding="utf-8")
    flip_byte(tmp_path / "a.flac")
    command("prepare", source, tmp_path / "data", "--verify", status=1)
    assert "No faults" in report.read_text(encoding="utf-8")
    assert voxmill.prepare(source, tmp_path / "other")["utterances"] == 2
