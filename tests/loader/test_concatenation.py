"""`concatenate=`: rows of several utterances."""

import itertools
import json

import numpy as np
import pytest

import voxmill
from corpora import jsonl
from loader_support import contents, ids, make_corpus
from voxmill.streams import Audio, Class, Tokens, Values


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make_corpus(tmp_path_factory.mktemp("corpus"), 120)


def rows_of(source):
    return [json.loads(line) for line in source.read_text().splitlines()]


def changed(source, name, change):
    return jsonl(source.with_name(f"{name}.jsonl"), [row | change(row) for row in rows_of(source)])


def parts(batches):
    return [key.split("+") for key in ids(batches)]


def pairs(batches):
    return {pair for row in parts(batches) for pair in itertools.combinations(sorted(row), 2)}


def spell(text):
    return list(text.encode())


def test_a_row_is_its_utterances_with_no_gap(source):
    texts = {row["id"]: row["text"] for row in rows_of(source)}
    loader = voxmill.Loader(source, concatenate=3, features="waveform", tokenizer=spell, batch_size=4)
    for batch in loader:
        for number, (row, segments) in enumerate(zip(parts([batch]), batch.segments, strict=True)):
            files = [voxmill.read_audio(source.with_name(f"{key}.flac"))[0] for key in row]
            assert np.array_equal(batch.inputs[number, : batch.input_lengths[number]], np.concatenate(files))
            starts = np.cumsum([0, *map(len, files)]) / 16000
            assert [(one["id"], one["text"]) for one in segments] == [(key, texts[key]) for key in row]
            assert [one["offset"] for one in segments] == pytest.approx(starts[:-1]) and starts[-1] <= 3
            assert batch.texts[number] == " ".join(texts[key] for key in row)
            assert batch.tokens[number, : batch.token_lengths[number]].tolist() == spell(batch.texts[number])
    assert loader.stats()["utterances"] == 120


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 4},
        {"max_duration": 10},
        {"batch_size": 3, "speed": (0.9, 1.1)},
        {"max_tokens": 150, "tokenizer": spell},
    ],
)
def test_each_epoch_has_every_utterance_once_new_companions_and_one_length(source, options):
    loader = voxmill.Loader(source, concatenate=3, features="waveform", **options)
    steps, epochs = len(loader), [list(loader) for _ in range(40)]
    for epoch in epochs:
        assert len(epoch) == steps
        assert sorted(itertools.chain(*parts(epoch))) == sorted(row["id"] for row in rows_of(source))
        assert max(batch.inputs.shape[1] for batch in epoch) <= 48000
        if "max_tokens" in options:
            assert max(batch.tokens.size for batch in epoch) <= 150
        if "batch_size" in options:
            assert {len(batch) for batch in epoch[:-1]} == {options["batch_size"]}
    assert all(
        len(pairs(one) & pairs(next)) < len(pairs(one)) / 3 for one, next in itertools.pairwise(epochs)
    )


def test_segments_follow_the_one_speed_of_their_row(source):
    seconds = {
        row["id"]: len(voxmill.read_audio(source.with_name(row["audio"]))[0]) / 16000
        for row in rows_of(source)
    }
    for batch in voxmill.Loader(source, concatenate=3, features="waveform", speed=(0.8, 1.25)):
        for segments, speed, length in zip(batch.segments, batch.speeds, batch.input_lengths, strict=True):
            assert [one["duration"] * speed for one in segments] == pytest.approx(
                [seconds[one["id"]] for one in segments]
            )
            assert segments[-1]["offset"] + segments[-1]["duration"] == pytest.approx(
                length / 16000, abs=1e-4
            )


def test_it_resumes_exactly_and_on_other_ranks(source):
    def make(**placement):
        return voxmill.Loader(source, concatenate=2, batch_size=3, **placement)

    loader = make()
    taken = list(itertools.islice(loader, 3))
    state, rest = loader.state_dict(), list(make())[3:]
    (same := make()).load_state_dict(state)
    assert contents(same) == contents(rest)
    for rank in range(3):
        (other := make(rank=rank, world_size=3)).load_state_dict(state)
        taken += other
    assert sorted(itertools.chain(*parts(taken))) == sorted(row["id"] for row in rows_of(source))
    with pytest.raises(voxmill.errors.OptionError, match="concatenate was 2"):
        voxmill.Loader(source, batch_size=3).load_state_dict(state)


def test_drop_last_gives_full_batches_and_counts_utterances(source):
    loader = voxmill.Loader(source, concatenate=3, batch_size=7, drop_last=True)
    batches = list(loader)
    assert {len(batch) for batch in batches} == {7}
    assert sum(map(len, parts(batches))) + loader.stats()["dropped"] == 120


def test_only_one_language_and_one_class_share_a_row_and_text_is_joined_as_it_is_written(source):
    mixed = changed(
        source,
        "mixed",
        lambda row: {"language": "zh", "text": "你好"} if row["age"] % 2 else {"language": "en"},
    )
    fields = {row["id"]: row for row in rows_of(mixed)}
    streams = {"wave": Audio(), "who": Class("speaker")}
    loader = voxmill.Loader(mixed, concatenate=3, streams=streams, fields=["language", "age"])
    for batch in loader:
        for number, row in enumerate(parts([batch])):
            [(language, speaker)] = {(fields[key]["language"], fields[key]["speaker"]) for key in row}
            assert (batch.fields["language"][number], loader.classes["who"][batch["who"][number]]) == (
                language,
                speaker,
            )
            assert (batch.fields["age"][number] is None) == (len(row) > 1)
            assert language == "en" or batch.texts[number] == "你好" * len(row)


def test_without_shuffling_neighbours_are_joined_and_a_long_row_stays_alone(source):
    rows = parts(voxmill.Loader(source, concatenate=0.8, shuffle=False))
    assert list(itertools.chain(*rows)) == [row["id"] for row in rows_of(source)] and len(rows) < 120


def test_copies_never_share_a_row(source):
    rare = changed(source, "rare", lambda row: {"kind": "rare" if row["age"] < 5 else "usual"})
    rows = parts(voxmill.Loader(rare, concatenate=3, balance="kind"))
    assert sum(map(len, rows)) == 120 and all(len(set(row)) == len(row) for row in rows)


def test_a_skipped_file_takes_no_companion_with_it(source):
    probed = source.with_name("probed.jsonl")
    voxmill.Manifest.read(source).probe().write(probed)
    broken = changed(probed, "broken", lambda row: {"audio": "gone.flac"} if row["id"] == "u7" else {})
    loader = voxmill.Loader(broken, concatenate=3, on_error="skip")
    assert sum(map(len, parts(loader))) == 119 and [skip["id"] for skip in loader.stats()["skipped"]] == [
        "u7"
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crop": 1}, "makes rows longer, and crop shorter"),
        ({"max_duration": 2}, "more than a batch holds"),
        ({"streams": {"wave": Audio(), "age": Values("age")}}, 'cannot join the rows of the stream "age"'),
        ({"streams": {"ids": Tokens("{speaker}", spell)}}, 'cannot join the rows of the stream "ids"'),
    ],
)
def test_what_cannot_be_joined_is_refused(source, options, message):
    with pytest.raises(voxmill.errors.OptionError, match=message):
        voxmill.Loader(source, concatenate=3, **options)
