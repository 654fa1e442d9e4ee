"""`Activity` beside pyannote.core, on a long recording."""

import numpy as np
import pytest
from pyannote.core import Annotation, Segment

import voxmill
from voxmill.streams import Activity, Audio


@pytest.mark.parametrize("rate", [100, 16000 / 270])
@pytest.mark.parametrize(("crop", "speed"), [(None, [1]), (5, [1]), (5, [0.9, 1.1]), (None, [1.1])])
def test_activity_equals_pyannotes_through_crop_and_speed(data, rate, crop, speed):
    rng, rows, annotations = np.random.default_rng(0), [], {}
    [audio] = (data / "audio-formats/long").glob("*.mp3")
    for number in range(12):
        # pyannote's own times are from the start of the recording.
        start, annotation, segments = 25 * number, Annotation(), []
        for track in range(16):
            offset, duration, speaker = rng.uniform(0, 17), rng.uniform(0.05, 3), f"s{rng.integers(5)}"
            annotation[Segment(start + offset, start + offset + duration), track] = speaker
            segments.append({"offset": offset, "duration": duration, "speaker": speaker})
        rows.append({"id": str(number), "audio": str(audio), "offset": start, "duration": 20})
        rows[-1]["segments"], annotations[str(number)] = segments, annotation
    streams = {"wave": Audio(), "who": Activity(rate, 5)}
    [batch] = voxmill.Loader(
        voxmill.Manifest.from_rows(rows), streams=streams, crop=crop, speed=speed, batch_size=len(rows)
    )
    for row, key in enumerate(batch.ids):
        seconds, start, factor = batch["wave_lengths"][row] / 16000, batch.offsets[row], batch.speeds[row]
        heard = annotations[key].crop(Segment(start, start + seconds * factor))
        middles = start + (np.arange(round(seconds * rate)) + 0.5) / rate * factor
        expected, firsts = {}, {}
        for speaker in heard.labels():
            timeline = heard.label_timeline(speaker)
            column = bytes(any(turn.overlaps(middle) for turn in timeline) for middle in middles)
            expected[speaker], firsts[speaker] = column, timeline.extent().start
        found = [column.tobytes() for column in batch["who"][row, : batch["who_lengths"][row]].T]
        assert sorted(found[: len(expected)]) == sorted(expected.values())
        assert not batch["who"][row, :, len(expected) :].any()
        # Several may be speaking as a crop starts, so the order is checked by time.
        order = [firsts[speaker] for column in found for speaker in expected if expected[speaker] == column]
        assert order == sorted(order)
