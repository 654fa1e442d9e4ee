"""`voxmill.dataio`."""

import csv
import gzip
import io
import json
import random
import shutil

import numpy as np
import pytest

import voxmill
from support import GOLDEN, python
from voxmill import dataio, kaldi

RAMP = np.arange(100, dtype=np.float32) / 32768


@pytest.fixture
def load(tmp_path):
    def load(text, loader=dataio.load_data_csv, **replacements):
        (tmp_path / "m").write_bytes(text.encode())
        return loader(tmp_path / "m", replacements)

    return load


@pytest.fixture
def wav(tmp_path):
    dataio.write_audio(tmp_path / "a.wav", RAMP, 16000)
    return tmp_path / "a.wav"


def test_json_is_expanded_at_any_depth(load):
    found = load('{"{a}": ["{a}/x", {"k": "{{a}} {a:03d}"}, 1.5]}', dataio.load_data_json, a=5)
    assert found == {"{a}": ["5/x", {"k": "{a} 005"}, 1.5]}
    assert load('"{a}"', dataio.load_data_json) == "{a}"
    for text, error in (
        ('["{b}"]', KeyError),
        ('["{}"]', ValueError),
        ('["}"]', ValueError),
        ("[", ValueError),
    ):
        with pytest.raises(error):
            load(text, dataio.load_data_json)


@pytest.mark.parametrize(
    "value", ["-0", "NaN", "1e999", str(2**64), r'"\ud800"', r'"\u00e9\n"', "0.1", "null"]
)
def test_json_values_are_pythons(value, load):
    text = f'{{"b": 1, "a": [true, -7, {value}], "b": 2.0}}'
    assert repr(load(text, dataio.load_data_json)) == repr(json.loads(text))


def test_csv_rules(load):
    found = load('ID, duration,a,a\n\n$x, $d ,$gone, "$r/$é_1 ${r} $ $$r," \n', d=2, r="$d", é_1=0)
    assert found == {"$x": {"duration": 2.0, "a": "$d/0 ${r} $ $$d, "}}
    assert load("") == load("a,b\n") == {}
    for text, error, message in (
        ("a\n1", KeyError, "m:1: .*ID"),
        ("ID,a\n1,$r.wav", KeyError, r"m:2: \$r.wav"),
        ("ID\nx\ny\nx", ValueError, "m:4: .*line 2"),
        ("ID,duration\nx,", ValueError, "m:2"),
        ('ID,a\nx,"b\ny,c\nz,"d\n', ValueError, "m:2: .*quote"),
    ):
        with pytest.raises(error, match=message):
            load(text, r=1)


def test_csv_cells_are_those_of_pythons_reader(load):
    rng = random.Random(0)
    for _ in range(300):
        cell = "".join(rng.choices(' a,"\r\né', k=rng.randrange(6)))
        out = io.StringIO(newline="")
        csv.writer(out).writerows([["ID", "a", "b"], ["x", cell, "end"]])
        rows = list(csv.reader(io.StringIO(out.getvalue(), newline=""), skipinitialspace=True))
        assert load(out.getvalue()) == {"x": {"a": rows[1][1], "b": "end"}}


def test_d1_reads_go_to_the_end_and_bad_ranges_are_refused(wav):
    for bounds, expected in (
        ({}, RAMP),
        ({"start": 10}, RAMP[10:]),
        ({"start": 10, "stop": 10}, RAMP[10:]),
        ({"start": 10, "stop": 20}, RAMP[10:20]),
        ({"start": 90, "stop": 10**9}, RAMP[90:]),
        ({"start": 10**6}, RAMP[:0]),
    ):
        assert np.array_equal(dataio.read_audio({"file": wav} | bounds), expected)
    for bounds in ({"start": -1}, {"start": 5, "stop": 4}, {"stop": -1}):
        with pytest.raises(ValueError):
            dataio.read_audio({"file": wav} | bounds)


def test_d2_files_are_joined_as_channels(wav, tmp_path):
    dataio.write_audio(tmp_path / "b.flac", np.stack([-RAMP, 2 * RAMP], 1), 16000)
    found = dataio.read_audio_multichannel({"files": [wav, tmp_path / "b.flac"], "start": 3})
    assert np.array_equal(found, np.stack([RAMP, -RAMP, 2 * RAMP], 1)[3:])
    assert dataio.read_audio_multichannel({"files": wav, "start": 3, "stop": 3}).shape == (0, 1)
    assert dataio.read_audio_multichannel(wav).shape == (100,)
    dataio.write_audio(tmp_path / "c.wav", RAMP[1:], 16000)
    with pytest.raises(ValueError, match="c.wav has 99"):
        dataio.read_audio_multichannel({"files": [wav, tmp_path / "c.wav"]})


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_d3_samples_stay_on_the_first_axis(name, tmp_path):
    for audio, channels in ((RAMP, 1), (np.stack([RAMP] * 3, 1), 3)):
        dataio.write_audio(tmp_path / name, audio, 8000)
        info = voxmill.audio_info(tmp_path / name)
        assert (info.num_samples, info.channels, info.sample_rate) == (100, channels, 8000)


def test_d4_uneven_rows_are_placed_and_a_bom_is_skipped(load):
    assert load("\ufeffID,a\nx,1") == {"x": {"a": "1"}}
    for row in ("y", "y,1,2"):
        with pytest.raises(ValueError, match="m:4: "):
            load(f'ID,a\nx,"1\n2"\n{row}\n')


def test_d5_values_are_quoted(load):
    out = io.StringIO()
    writer = dataio.IterativeCSVWriter(out, ["wav"])
    writer.write(ID="a", duration=1.0, other=3)
    assert out.getvalue() == "ID,duration,wav,wav_format,wav_opts\na,1.0,,,"
    writer.write("b", 2, 'x,"y"', " z", "1\r\n2")
    assert load(out.getvalue())["b"] == {
        "duration": 2,
        "wav": 'x,"y"',
        "wav_format": " z",
        "wav_opts": "1\r\n2",
    }


def test_d6_defaults_are_private_and_calls_are_checked():
    out, defaults = io.StringIO(), {}
    writer = dataio.IterativeCSVWriter(out, [], defaults)
    writer.set_default("duration", 9)
    assert defaults == dataio.IterativeCSVWriter(io.StringIO(), []).defaults == {}
    for call in (
        writer.write,
        lambda: writer.write("a"),
        lambda: writer.write(duration=1),
        lambda: writer.write("a", 1, ID="a"),
        lambda: writer.write_batch(["a", "b"], [1]),
        lambda: writer.set_default("other", 1),
    ):
        with pytest.raises(ValueError):
            call()
    writer.write_batch()
    writer.write_batch(ID=["a", "b"])
    writer.write_batch(["c"], [1])
    assert out.getvalue() == "ID,duration\na,9\nb,9\nc,1"


def test_d7_merging_rewrites_and_ends_every_line(tmp_path):
    for name, text in (("a", b"ID\r\n1"), ("b", b"ID\n1\n2\n"), ("c", b"id\n3\n"), ("out", b"old")):
        (tmp_path / name).write_bytes(text)
    dataio.merge_csvs(tmp_path, ["a", "b"], "out")
    for names, message in ((["a", "c"], r"/c:1: .*/a has"), ([], "no files")):
        with pytest.raises(ValueError, match=message):
            dataio.merge_csvs(tmp_path, names, "out")
    assert (tmp_path / "out").read_bytes() == b"ID\n1\n1\n2\n"


def test_d8_bare_names_tuples_and_scalars(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    cases = [("ab", "ab\n"), ((1, 2), "1\n2\n"), (7, "7\n"), (np.array([[1, 2]]), "[1, 2]\n")]
    for data, text in [*cases, (np.float32([0.1]), "0.10000000149011612\n")]:
        for name in ("bare", "new/folder/file"):
            dataio.write_txt_file(data, name)
            assert (tmp_path / name).read_text() == text
        dataio.write_stdout(data)
        assert capsys.readouterr().out == text


def test_d9_pickles_are_atomic_and_ignore_locks(tmp_path):
    path, lock = tmp_path / "p", tmp_path / "p.lock"
    lock.touch()
    dataio.save_md5([lock], path)
    with pytest.raises(TypeError):
        dataio.save_pkl([bytes(1 << 20), (n for n in "unpicklable")], path)
    assert dataio.load_pkl(path) == dataio.load_pickle(path) == {lock: "d41d8cd98f00b204e9800998ecf8427e"}
    assert sorted(tmp_path.iterdir()) == [path, lock]


def test_d10_labels_need_no_shell(tmp_path):
    folder = shutil.copytree(GOLDEN / "kaldi" / "mono", tmp_path / "a b; [c]")
    (folder / "ali.10.gz").write_bytes(
        gzip.compress(b"".join(f"{key} 1\n".encode() for key, _ in kaldi.read(folder / "ali.2.gz")))
    )
    for options, name in (
        ("ali-to-pdf", "pdf"),
        ("ali-to-phones", "phones"),
        ("ali-to-phones --per-frame=true", "phones_per_frame"),
    ):
        found = {
            key: (value.dtype, value.tolist())
            for key, value in dataio.read_kaldi_lab(folder, options).items()
        }
        assert found == {
            key: (np.int32, value.tolist())
            for key, value in kaldi.read(GOLDEN / "kaldi" / "mono" / f"{name}.txt")
        }
    for where, options in (
        (folder, "ali-to-post"),
        (folder, "ali-to-phones --x"),
        (folder, "ali-to-pdf | cat"),
        (tmp_path, "ali-to-pdf"),
    ):
        with pytest.raises(ValueError):
            dataio.read_kaldi_lab(where, options)


def test_d24_files_are_utf8_in_any_locale(tmp_path):
    script = r"""
from voxmill import dataio, lexicon
dataio.write_txt_file(["ID", "\xe9"], "a.csv")
dataio.merge_csvs(".", ["a.csv"], "b.csv")
dataio.write_txt_file('["\xe9"]', "a.json")
lexicon.write_lexicon("l", [("\xe9", ["x"])])
assert list(dataio.load_data_csv("b.csv")) == dataio.load_data_json("a.json") == ["\xe9"]
assert lexicon.read_lexicon("l") == [("\xe9", ["x"])]
"""
    python("-c", script, cwd=tmp_path, env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    assert (tmp_path / "b.csv").read_bytes() == "ID\né\n".encode()


def test_arrays_and_sequences():
    labels = np.array([[1, 2, 9], [3, 9, 9]], np.int16)
    for found, dtype, expected in (
        (dataio.to_floatTensor((1, 2)), np.float32, [1, 2]),
        (dataio.to_doubleTensor([0.1]), np.float64, [0.1]),
        (dataio.to_longTensor([-1.7]), np.int64, [-1]),
        (
            dataio.relative_time_to_absolute(np.zeros((3, 10)), np.float32([0.25, 0.35, 1]), 2),
            np.float32,
            [1, 2, 5],
        ),
        (dataio.length_to_mask(np.int32([1, 3])), np.int32, [[1, 0, 0], [1, 1, 1]]),
        (dataio.length_to_mask(np.array([0.5, 2.5]), dtype=bool), bool, [[1, 0], [1, 1]]),
        (dataio.length_to_mask(np.array([1, 3]), 2), np.int64, [[1, 0], [1, 1]]),
        (dataio.prepend_bos_token(labels, 7), np.int64, [[7, 1, 2, 9], [7, 3, 9, 9]]),
        (dataio.append_eos_token(labels, [3, 1], 7), np.int32, [[1, 2, 9, 7], [3, 7, 9, 0]]),
    ):
        assert (found.dtype, found.tolist()) == (dtype, expected)
    with pytest.raises(AssertionError):
        dataio.length_to_mask(labels)
    assert dataio.convert_index_to_lab([np.array([1.0]), [2, 1]], {1: "a", 2: "b"}) == [["a"], ["b", "a"]]
    assert dataio.merge_char([list("a__b"), []]) == [["a", "", "b"], [""]]
    assert dataio.split_word([["ab", "c"], []]) == [list("ab_c"), []]
