"""Kaldi's tables and tools, against files that Kaldi wrote."""

import gzip
import pickle
import shutil
import struct

import numpy as np
import pytest

import voxmill
from support import GOLDEN, command
from voxmill import kaldi

FEATS = GOLDEN / "kaldi" / "feats"
MONO = GOLDEN / "kaldi" / "mono"


@pytest.mark.parametrize("model", ["mono/final.mdl", "chain/transitions.txt"])
@pytest.mark.parametrize(
    ("tool", "expected"),
    [
        ("ali-to-pdf", "pdf.txt"),
        ("ali-to-phones", "phones.txt"),
        ("ali-to-phones --per-frame=true", "phones_per_frame.txt"),
        ("ali-to-phones --write-lengths", "phones_lengths.txt"),
        ("ali-to-phones --ctm-output=true", "phones.ctm"),
    ],
)
def test_alignments_give_kaldis_text(model, tool, expected):
    model = GOLDEN / "kaldi" / model
    output = "-" if expected.endswith(".ctm") else "ark,t:-"
    done = command("kaldi", *tool.split(), model, "ark:gunzip -c ali.*.gz|", output, cwd=model.parent)
    assert done.stdout == (model.parent / expected).read_text()


@pytest.mark.parametrize("name", ["mono", "chain"])
def test_both_forms_of_a_model_agree(name):
    folder = GOLDEN / "kaldi" / name
    alignments = dict(kaldi.read(f"ark:{folder}/ali.txt"))
    for form in ("final.mdl", "transitions.txt"):
        model = pickle.loads(pickle.dumps(kaldi.TransitionModel(folder / form)))
        for convert, expected in ((model.ali_to_pdf, "pdf.txt"), (model.ali_to_phones, "phones.txt")):
            for key, values in kaldi.read(folder / expected):
                assert convert(alignments[key]).tolist() == values.tolist()


@pytest.mark.parametrize("name", ["cm", "cm2", "cm3"])
def test_compressed_matrices_decode_to_kaldis_bits(name, tmp_path):
    kaldi.write(f"ark:{tmp_path}/out.ark", kaldi.read(f"ark:{FEATS}/{name}.ark"))
    assert (tmp_path / "out.ark").read_bytes() == (FEATS / f"{name}.decoded.ark").read_bytes()


def test_copy_feats_writes_kaldis_files(tmp_path):
    assert (
        command("kaldi", "copy-feats", f"scp:{FEATS}/fm.scp", "ark,t:-").stdout
        == (FEATS / "fm.txt").read_text()
    )
    frames = "--write-num-frames=ark,t:frames"
    command("kaldi", "copy-feats", frames, f"ark:{FEATS}/fm.ark", "ark,scp:fm.ark,fm.scp", cwd=tmp_path)
    for name in ("fm.ark", "fm.scp"):
        assert (tmp_path / name).read_bytes() == (FEATS / name).read_bytes()
    assert (tmp_path / "frames").read_text() == "a 12 \nb 2 \n"
    assert [values.tolist() for _, values in kaldi.read(FEATS / "fv.ark")] == [[1.5, -2, 3]]


@pytest.mark.parametrize("specifier", ["ark:{}/t.ark", "ark,t:{}/t.ark", "ark:{}/t.gz"])
def test_every_kind_survives_a_round_trip(specifier, tmp_path):
    rng = np.random.default_rng(0)
    shapes = [(0,), (1,), (5,), (1, 3), (4, 1), (300, 200)]
    items = [
        rng.integers(-999, 999, shape).astype(dtype) / dtype(8)
        for shape in shapes
        for dtype in (np.float32, np.float64)
    ]
    items += [np.array([], np.int32), np.array([-(2**31), 7, 2**31 - 1], np.int32)]
    specifier = specifier.format(tmp_path)
    assert kaldi.write(specifier, {f"é{n}": item for n, item in enumerate(items)}) == len(items)
    for n, ((key, found), item) in enumerate(zip(kaldi.read(specifier), items, strict=True)):
        assert (key, found.tolist()) == (f"é{n}", item.tolist())
        assert found.dtype == item.dtype or ",t" in specifier


def test_ranges_pick_rows_and_columns(tmp_path):
    whole = kaldi.read_at(f"{FEATS}/fm.ark:2")
    ranges = {"[2:4]": whole[2:5], "[10:13,1:2]": whole[10:, 1:], "[:,0:0]": whole[:, :1]}
    (tmp_path / "r.scp").write_text("".join(f"k {FEATS}/fm.ark:2{text}\n" for text in ranges))
    for (_, listed), (text, expected) in zip(kaldi.read(tmp_path / "r.scp"), ranges.items(), strict=True):
        assert listed.tolist() == kaldi.read_at(f"{FEATS}/fm.ark:2{text}").tolist() == expected.tolist()
    with pytest.raises(ValueError, match="fm.ark:2: rows 0:20 are asked for"):
        kaldi.read_at(f"{FEATS}/fm.ark:2[0:20]")


@pytest.mark.parametrize("name", ["fm.ark", "cm.ark", "fm.txt"])
def test_a_truncated_archive_is_an_error_or_whole_entries(name, tmp_path):
    data, path = (FEATS / name).read_bytes(), tmp_path / "cut.ark"
    whole, accepted = [(key, values.tolist()) for key, values in kaldi.read(FEATS / name)], 0
    for size in range(1, len(data)):
        path.write_bytes(data[:size])
        try:
            found = [(key, values.tolist()) for key, values in kaldi.read(path)]
        except voxmill.Error as error:
            assert "cut.ark" in str(error) and "cut short" in str(error)
        else:
            assert found == whole[: len(found)]
            accepted += 1
    assert accepted <= 3


def test_a_truncated_gzip_file_leaves_no_output(tmp_path):
    (tmp_path / "ali.gz").write_bytes((MONO / "ali.1.gz").read_bytes()[:-6])
    done = command("kaldi", "ali-to-pdf", MONO / "final.mdl", "ark:ali.gz", "ark:out", cwd=tmp_path, status=1)
    assert "ali.gz" in done.stderr and [path.name for path in tmp_path.iterdir()] == ["ali.gz"]


def test_sizes_are_not_trusted(tmp_path):
    for rows, columns in ((20_000, 20_000), (2**31 - 1, 2**31 - 1), (-1, 3)):
        (tmp_path / "a.ark").write_bytes(b"k \0BFM " + struct.pack("<bibi", 4, rows, 4, columns))
        for read in (
            lambda: list(kaldi.read(tmp_path / "a.ark")),
            lambda: kaldi.read_at(f"{tmp_path}/a.ark:2"),
        ):
            with pytest.raises(ValueError, match="a.ark"):
                read()


def test_a_damaged_model_is_an_error_or_a_model(tmp_path):
    data, refused = (MONO / "final.mdl").read_bytes(), 0
    for at in range(data.index(b"</TransitionModel>")):
        (tmp_path / "m").write_bytes(data[:at] + b"\x7f" + data[at + 1 :])
        try:
            model = kaldi.TransitionModel(tmp_path / "m")
        except ValueError:
            refused += 1
        else:
            assert sum(frames for _, frames in model.segments([1, 2, 3])) == 3
    assert refused > 200


@pytest.mark.parametrize("bad", [0, -5, 9999])
def test_a_transition_id_out_of_range_is_placed(bad, tmp_path):
    (tmp_path / "ali.gz").write_bytes(gzip.compress(f"good 1 2\nbad 1 {bad}\n".encode()))
    done = command("kaldi", "ali-to-pdf", MONO / "final.mdl", "ark:ali.gz", "ark:out", cwd=tmp_path, status=1)
    assert f'utterance "bad": ali.gz: frame 1 has transition id {bad}' in done.stderr


def test_inputs_are_never_replaced_and_no_shell_runs(tmp_path):
    for name in ("fm.ark", "fm.scp"):
        shutil.copy(FEATS / name, tmp_path)
    for source, output in (
        ("scp:fm.scp", "ark,t:fm.ark"),
        ("ark:touch ran |", "ark:-"),
        ("ark:fm.ark", "ark:| touch ran"),
    ):
        command("kaldi", "copy-feats", source, output, cwd=tmp_path, status=2)
    assert (tmp_path / "fm.ark").read_bytes() == (FEATS / "fm.ark").read_bytes()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "item", [("a b", [1]), ("", [1]), ("k", [2**40]), ("k", [[1]]), ("k", np.zeros((1, 1, 1)))]
)
def test_what_kaldi_could_not_read_is_refused(item, tmp_path):
    with pytest.raises(ValueError):
        kaldi.write(tmp_path / "a.ark", [item])
    assert not list(tmp_path.iterdir())
