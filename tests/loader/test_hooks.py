"""Python functions that the loader's threads call: their lifetime, forks and the exit."""

import gc
import time
import weakref

import pytest

import voxmill
from support import script


class Trainer:
    def __init__(self, source, loader, keyword, method, **options):
        self.loader = loader(source, **{keyword: getattr(self, method)}, **options)

    def encode(self, text):
        return [3] * len(text)

    def louder(self, samples, rng):
        return samples * 2

    def fail(self, samples, rng):
        raise KeyError("no such effect")


def is_collected(reference):
    """Whether the object goes once the threads have left its methods."""
    deadline = time.monotonic() + 30
    while reference() is not None and time.monotonic() < deadline:
        time.sleep(0.01)
        gc.collect()
    return reference() is None


@pytest.mark.parametrize("batches", [0, 2])
@pytest.mark.parametrize(
    ("loader", "keyword", "method", "options"),
    [
        (voxmill.Loader, "transform", "louder", {}),
        (voxmill.Loader, "tokenizer", "encode", {}),
        (voxmill.TextLoader, "tokenizer", "encode", {"eos_id": 1}),
    ],
)
def test_a_bound_method_lets_its_owner_go(dataset, loader, keyword, method, options, batches):
    owner = Trainer(dataset, loader, keyword, method, max_utterances=4, **options)
    gc.collect()
    owner.running = iter(owner.loader)
    assert all(len(next(owner.running)) for _ in range(batches))
    reference = weakref.ref(owner)
    del owner
    assert is_collected(reference)


def test_an_exception_that_nobody_took_lets_its_owner_go(dataset):
    owner = Trainer(dataset, voxmill.Loader, "transform", "fail", max_utterances=4)
    with pytest.raises(voxmill.Error, match="no such effect"):
        next(iter(owner.loader))
    owner.running = iter(owner.loader)
    time.sleep(0.05)
    reference = weakref.ref(owner)
    del owner
    assert is_collected(reference)


def test_an_iterator_keeps_the_method_that_it_needs(dataset):
    batches = iter(Trainer(dataset, voxmill.Loader, "transform", "louder", max_utterances=4).loader)
    gc.collect()
    assert sum(map(len, batches)) == 60


def test_a_fork_while_a_transform_imports_a_module(dataset, tmp_path):
    (tmp_path / "slow.py").write_text("import __main__, time\n__main__.importing.set()\ntime.sleep(0.3)")
    source = """
        import os, signal, sys, threading, voxmill
        sys.path.append(sys.argv[2])
        importing = threading.Event()
        def transform(samples, rng):
            import slow
            return samples
        loader = voxmill.Loader(sys.argv[1], max_duration=2, transform=transform)
        print("numpy.random" in sys.modules, flush=True)
        batches = iter(loader)
        importing.wait()
        if os.fork() == 0:
            signal.alarm(30)
            os._exit(sum(map(len, loader)))
        print(os.waitstatus_to_exitcode(os.wait()[1]), sum(map(len, batches)))
    """
    assert script(source, dataset, tmp_path).stdout == "True\n60 60\n"


def test_exit_while_a_transform_never_returns(dataset):
    source = """
        import sys, threading, time, voxmill
        class SlowToDelete:  # Keeps Python's shutdown going until the threads have woken.
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        sys.modules["lingering"] = SlowToDelete()
        running = threading.Event()
        def transform(samples, rng):
            running.set()
            while True:
                time.sleep(0.001)
        batches = iter(voxmill.Loader(sys.argv[1], max_duration=2, transform=transform))
        running.wait()
    """
    assert script(source, dataset).stderr == ""
