"""The stream of who speaks when."""

import numpy as np
import pytest

import voxmill
from voxmill import Loader, Manifest
from voxmill.errors import Error, OptionError
from voxmill.streams import Activity, Audio


def turn(speaker, offset, duration):
    return {"speaker": speaker, "offset": offset, "duration": duration}


@pytest.fixture
def source(tmp_path):
    """Makes a manifest of one-second rows with the fields given."""
    voxmill.write_audio(tmp_path / "a.wav", np.zeros(16000, np.float32), 16000)
    audio = str(tmp_path / "a.wav")
    return lambda *rows: Manifest.from_rows(
        [{"id": str(n), "audio": audio} | row for n, row in enumerate(rows)]
    )


def columns(batch, row=0):
    return ["".join(map(str, column)) for column in batch["who"][row].T]


def test_a_frame_counts_where_its_middle_is_inside_a_segment(source):
    segments = [turn("ann", 0.66, 0.2), turn("zoe", 0.14, 0.61), turn("ann", 0.95, 0.05), turn("bo", 0.5, 0)]
    rows = source({"segments": segments}, {"segments": []}, {"speaker": "ann", "duration": 0.5})
    [batch] = Loader(rows, streams={"who": Activity(10, 3)}, shuffle=False)
    assert (batch["who"].dtype, batch["who"].shape) == (np.uint8, (3, 10, 3))
    assert batch["who_lengths"].tolist() == [10, 10, 5]
    assert columns(batch) == ["0111111000", "0000000111", "0000000000"]
    assert not batch["who"][1].any() and columns(batch, 2)[0] == "1111100000"


@pytest.mark.parametrize(
    ("short", "length", "expected"),
    [("keep", 10, "0110000000"), ("pad", 10, "011000000000000"), ("repeat", 15, "011000000001100")],
)
def test_a_short_row_follows_the_audio(source, short, length, expected):
    streams = {"wave": Audio(), "who": Activity(10, 1)}
    [batch] = Loader(source({"segments": [turn(None, 0.1, 0.2)]}), streams=streams, crop=1.5, short=short)
    assert (columns(batch), batch["who_lengths"][0]) == ([expected], length)
    assert batch["wave"].shape[1] == 1600 * len(expected)


def test_too_many_speakers_are_an_error_or_a_counted_skip(source):
    rows = source({"segments": [turn(name, 0.3 * n, 0.1) for n, name in enumerate("abc")]}, {"speaker": "a"})
    streams = {"who": Activity(speakers=2)}
    with pytest.raises(Error, match=r'"0".*3 speakers are heard.*speakers is 2.*raise speakers'):
        list(Loader(rows, streams=streams))
    loader = Loader(rows, streams=streams, on_error="skip")
    assert [batch.ids for batch in loader] == [["1"]] and len(loader.stats()["skipped"]) == 1
    # Only those who are heard in the crop count.
    assert next(iter(Loader(rows, streams=streams, crop=0.3)))["who"].shape == (2, 30, 2)


def test_rows_that_do_not_say_who_speaks_are_refused(source):
    streams = {"who": Activity()}
    with pytest.raises(Error, match="neither segments nor a speaker"):
        Loader(source({}), streams=streams)
    with pytest.raises(Error, match=r'"1".*neither segments nor a speaker'):
        list(Loader(source({"segments": []}, {}), streams=streams))
    with pytest.raises(Error, match="others have none"):
        list(Loader(source({"segments": [turn("a", 0, 0.1), turn(None, 0.5, 0.1)]}), streams=streams))
    for wrong in (Activity(rate=0), Activity(speakers=0)):
        with pytest.raises(OptionError, match="must be"):
            Loader(source({"speaker": "a"}), streams={"who": wrong})


def test_a_checkpoint_holds_the_options(source):
    rows = source({"speaker": "a"})
    state = Loader(rows, streams={"who": Activity()}).state_dict()
    with pytest.raises(Error, match="rate"):
        Loader(rows, streams={"who": Activity(50)}).load_state_dict(state)


def test_a_recording_that_no_annotation_names_is_not_taken_for_silence(source):
    windows = source({"segments": [turn("a", 0, 0.2)]}, {}).windows(0.5, step=0.5)
    assert [row.get("segments") is None for row in windows] == [False, False, True, True]
    with pytest.raises(Error, match="nothing says who speaks when"):
        list(Loader(windows, streams={"wave": Audio(), "who": Activity()}))
