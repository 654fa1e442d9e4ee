"""The loaders of the trainers' tests, which the jobs run and the tests compare with."""

import voxmill
from voxmill.streams import Audio, Tokens, Values

ROWS, EPOCHS = 23, 3
EVERY_ID = sorted(f"u{number}" for number in range(ROWS))
#: The epoch and the step of the checkpoint in mid-epoch.
MID = (1, 2)


def letters(text):
    return [3 + ord(letter) % 8 for letter in text[:6]]


def make(source, **options):
    """A loader whose stream `row` tells a model which utterances it got: 7 is `u7`."""
    streams = {
        "input_features": Audio(features=voxmill.Fbank(num_mel_bins=8)),
        "labels": Tokens(tokenizer=letters, pad_id=-100),
        "row": Values("age"),
    }
    return voxmill.Loader(source, **{"streams": streams, "threads": 1} | options)


def training(source, **options):
    return make(source, **{"max_duration": 1.8, "speed": (0.9, 1.0, 1.1)} | options)


def validation(source, **options):
    return make(source, **{"max_duration": 3, "shuffle": False} | options)


def three_rows(source, **options):
    """Three batches, so that the second of two ranks ends each epoch on an empty one."""
    return make(voxmill.Manifest.read(source)[:3], batch_size=1, **options)


def as_first_release(state):
    """Makes `state` point into the first release's plan, whose epochs differ in length."""
    state["version"] = 1
    del state["world_sizes"]
    return state
