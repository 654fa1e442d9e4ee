"""The pages whose examples need frameworks, servers or real text."""

import huggingface_hub.constants
import pytest
from distributed import Client, LocalCluster

from manual import IN_FULL, follow
from manual_files import furnish
from references import frameworks_python, k2_python
from shard_support import environment
from stores import HOST, s3_environment, seaweedfs


def with_torch(page, folder, corpus):
    follow(page, furnish(folder, prepared=False))


def with_real_text(page, folder, corpus):
    follow(page, furnish(folder, corpus, prepared=False))


def with_k2(page, folder, corpus):
    interpreter, env = k2_python()
    follow(page, furnish(folder, prepared=False), interpreter=interpreter, env=env)


def with_frameworks(page, folder, corpus):
    follow(page, furnish(folder, corpus, prepared=False), interpreter=frameworks_python())


def with_trainers(page, folder, corpus):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
    follow(page, furnish(folder), interpreter=frameworks_python(), env=offline)


def with_pretrained_models(page, folder, corpus):
    hub = {"HF_HOME": huggingface_hub.constants.HF_HOME, "HF_HUB_DISABLE_TELEMETRY": "1"}
    follow(page, furnish(folder), interpreter=frameworks_python(), env=hub)


def with_s3_and_dask(page, folder, corpus):
    (store := folder / ".store").mkdir()
    local = {"host": HOST, "dashboard_address": f"{HOST}:0", "worker_dashboard_address": f"{HOST}:0"}
    local |= {"local_directory": folder / ".dask", "scheduler_kwargs": {"dashboard": False}}
    with (
        seaweedfs(store) as port,
        environment(s3_environment(port), folder / ".cache"),
        LocalCluster(n_workers=1, threads_per_worker=2, **local) as cluster,
        Client(cluster) as client,
    ):
        client.write_scheduler_file(str(folder / "scheduler.json"))
        follow(page, furnish(folder, prepared=False))


SETTINGS = {
    "README.md": with_pretrained_models,
    "fine-tuning.md": with_pretrained_models,
    "from-scratch.md": with_torch,
    "lang.md": with_k2,
    "large-corpora.md": with_s3_and_dask,
    "long-recordings.md": with_pretrained_models,
    "migrating.md": with_frameworks,
    "preparing.md": with_real_text,
    "trainers.md": with_trainers,
}


@pytest.mark.parametrize("page", IN_FULL)
def test_examples_run(page, tmp_path, data):
    SETTINGS[page](page, tmp_path, data / "librispeech/LibriSpeech")
