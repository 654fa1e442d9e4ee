import json
from itertools import islice

import pytest
import torch
from torch.utils.data import DataLoader

import voxmill
from loader_support import contents
from voxmill import Loader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.mark.parametrize(
    ("framework", "address"),
    [("torch", "data_ptr"), ("paddle", "data_ptr"), ("jax", "unsafe_buffer_pointer")],
)
def test_tensors_share_the_batchs_memory(librispeech, script, framework, address):
    source = f"""
        import sys, numpy, voxmill
        from voxmill.loader.frameworks import converter
        ours = next(iter(voxmill.Loader(sys.argv[1])))
        theirs = next(iter(voxmill.Loader(sys.argv[1], framework="{framework}")))
        assert type(theirs.inputs).__module__.startswith("{framework}") and theirs.ids == ours.ids
        for name in ("inputs", "input_lengths", "tokens", "token_lengths", "input_mask"):
            assert numpy.array_equal(numpy.asarray(getattr(theirs, name)), getattr(ours, name))
        assert converter("{framework}")(ours.inputs).{address}() == ours.inputs.ctypes.data
        for nothing in voxmill.Loader(sys.argv[1], framework="{framework}", rank=999, world_size=1000):
            print(tuple(nothing.inputs.shape))
    """
    assert script(source, librispeech, env={"JAX_PLATFORMS": "cpu"}) == "(0, 0, 80)\n"


def test_pinning(librispeech):
    batch = next(iter(Loader(librispeech, framework="torch", pin_memory=True)))
    assert batch.inputs.is_pinned() == torch.cuda.is_available()
    assert torch.equal(batch.to("cpu").inputs, next(iter(Loader(librispeech, framework="torch"))).inputs)


@pytest.mark.parametrize(
    ("workers", "start", "persistent"),
    [(0, None, False), (1, "fork", False), (3, "fork", True), (2, "spawn", False), (2, "spawn", True)],
)
def test_inside_a_dataloader(librispeech, workers, start, persistent):
    options = {"rank": 1, "world_size": 5, "max_duration": 100, "speed": (0.9, 1.1), "framework": "torch"}
    alone, inner = Loader(librispeech, **options), Loader(librispeech, **options)
    running = iter(inner)  # A fork then finds threads at work.
    outer = DataLoader(
        inner,
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=start,
        persistent_workers=persistent,
    )
    assert len(outer) == len(alone)
    assert contents(outer) == contents(alone)
    del running
    if workers and start == "fork":
        again = iter(outer)
        for _ in range(workers):
            with pytest.raises(voxmill.Error, match="would repeat epoch 0"):
                next(again)
        del again
        with pytest.raises(voxmill.Error, match="steps=n"):
            inner.state_dict()
    inner.set_epoch(1)
    inner.load_state_dict(inner.state_dict(steps=2))
    assert contents(outer) == contents(alone)[2:]


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        (("cpu", torch.bfloat16), {}),
        ((torch.bfloat16, True), {}),
        ((), {"device": "cpu", "dtype": torch.bfloat16, "non_blocking": True}),
        ((torch.zeros(1, dtype=torch.bfloat16),), {}),
    ],
)
def test_to_casts_only_floating_point_arrays(librispeech, args, kwargs):
    batch = next(iter(Loader(librispeech, framework="torch", bos_eos=True, max_duration=60)))
    moved = batch.to(*args, **kwargs)
    assert moved.inputs.dtype == torch.bfloat16 and torch.equal(moved.inputs, batch.inputs.bfloat16())
    for name in ("input_lengths", "tokens", "token_lengths", "tokens_bos", "tokens_eos", "sources"):
        got = getattr(moved, name)
        assert got.dtype == torch.int64 and torch.equal(got, getattr(batch, name))
    assert batch.to("meta", torch.half).tokens.device.type == "meta"


@pytest.mark.parametrize("workers", [0, 2])
def test_a_dataloader_never_repeats_an_epoch_that_was_cut_short(librispeech, workers):
    options = {"max_duration": 100, "features": "waveform", "framework": "torch"}
    alone, inner = Loader(librispeech, **options), Loader(librispeech, **options)
    outer = DataLoader(inner, batch_size=None, num_workers=workers)
    list(islice(inner, 2))
    alone.set_epoch(1)
    assert contents(islice(outer, 3)) == contents(islice(alone, 3))
    assert inner.state_dict(steps=3) == alone.state_dict()
    if workers:
        with pytest.raises(voxmill.Error, match="would repeat epoch 1"):
            next(iter(outer))
        inner.set_epoch(2)
    assert contents(islice(outer, 3)) == contents(islice(alone, 3))


def test_a_loader_made_before_pytorch_is_imported(librispeech, script):
    source = """
        import sys, voxmill
        loader = voxmill.Loader(sys.argv[1])
        assert "torch" not in sys.modules
        from torch.utils.data import DataLoader
        print(sum(map(len, DataLoader(loader, batch_size=None, num_workers=2))))
    """
    assert script(source, librispeech) == "260\n"


LIGHTNING = """
    import json, sys, lightning, torch, voxmill

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(80, 1)

        def note(self, stage, batch):
            if not self.trainer.sanity_checking:
                with open(f"{stage}{self.current_epoch}-{self.global_rank}.log", "a") as log:
                    print(json.dumps(batch.ids), file=log)

        def training_step(self, batch):
            self.note("train", batch)
            return self.layer(batch.inputs).sum()

        def validation_step(self, batch):
            self.note("valid", batch)

        def on_train_epoch_start(self):
            if workers:
                train.set_epoch(self.current_epoch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    workers = int(sys.argv[2])
    train, valid = (voxmill.Loader(sys.argv[1], framework="torch", shuffle=on) for on in (True, False))
    given = torch.utils.data.DataLoader(train, batch_size=None, num_workers=workers) if workers else train
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **quiet)
    trainer.fit(Module(), given, valid)
"""


@pytest.mark.parametrize("workers", [0, 2])
def test_lightning_on_two_processes(librispeech, every_id, script, tmp_path, workers):
    script(LIGHTNING, librispeech, workers, env={"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"})

    def seen(name):
        lines = [
            line for log in sorted(tmp_path.glob(f"{name}-?.log")) for line in log.read_text().splitlines()
        ]
        return [key for line in lines for key in json.loads(line)]

    assert all(sorted(seen(name)) == every_id for name in ("train0", "train1", "valid0", "valid1"))
    assert seen("train0") != seen("train1")


def test_lightning_with_capped_epochs_and_a_resume(librispeech, script):
    source = """
        import json, sys, lightning, torch, voxmill
        seen = []

        class Module(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.layer = torch.nn.Linear(80, 1)

            def training_step(self, batch):
                seen.append(batch.ids)
                return self.layer(batch.inputs).sum()

            def configure_optimizers(self):
                return torch.optim.SGD(self.parameters(), 0)

        quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
        quiet["enable_model_summary"] = False
        for epochs, checkpoint in ((2, None), (4, "last.ckpt")):
            trainer = lightning.Trainer(
                accelerator="cpu", max_epochs=epochs, limit_train_batches=3, **quiet
            )
            loader = voxmill.Loader(sys.argv[1], framework="torch", max_duration=60)
            trainer.fit(Module(), loader, ckpt_path=checkpoint)
            trainer.save_checkpoint("last.ckpt")
        print(json.dumps(seen))
    """
    loader = Loader(librispeech, max_duration=60)
    want = [batch.ids for _ in range(4) for batch in islice(loader, 3)]
    assert json.loads(script(source, librispeech)) == want
