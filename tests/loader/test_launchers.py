"""Which share of an epoch a process takes, by the variables that its launcher sets."""

import subprocess
import sys

import pytest

import voxmill
from loader_support import ids
from support import ROOT

SRUN = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "3"}
TASKS = {
    "srun": lambda rank: SRUN | {"SLURM_PROCID": rank},
    "srun, in a container": lambda rank: {"SLURM_PROCID": rank, "SLURM_NTASKS": "3"},
    "Open MPI": lambda rank: {"OMPI_COMM_WORLD_RANK": rank, "OMPI_COMM_WORLD_SIZE": "3"},
    "MPICH, in a Slurm job": lambda rank: SRUN | {"SLURM_PROCID": "0", "PMI_RANK": rank, "PMI_SIZE": "3"},
}


@pytest.fixture
def place(dataset, monkeypatch):
    def place(variables, **options):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            loader = voxmill.Loader(dataset, features="waveform", max_duration=5, **options)
            return loader.rank, loader.world_size, ids(loader)

    return place


@pytest.mark.parametrize("launcher", TASKS)
def test_tasks_with_no_process_group_must_say_whether_they_share(place, launcher):
    shared = []
    for rank in range(3):
        variables = TASKS[launcher](str(rank))
        with pytest.raises(voxmill.Error, match=r"one of 3 tasks.*world.size.3 if.*world.size.1 if"):
            place(variables)
        assert place(variables, world_size=1) == place({})
        shared += place(variables, world_size=3)[2]
    assert sorted(shared) == sorted(place({})[2])


def test_one_task_and_a_jobs_script_are_alone(place):
    script = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
    assert place(script) == place(SRUN | {"SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}) == place({})


@pytest.mark.parametrize("names", [("RANK", "WORLD_SIZE"), ("PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM")])
def test_a_launcher_of_training_decides_also_under_srun(place, names):
    variables = TASKS["srun"]("2") | dict(zip(names, "14", strict=True))
    assert place(variables) == place({}, rank=1, world_size=4)


def test_no_trainer_is_imported():
    frameworks = "{'torch', 'transformers', 'accelerate', 'lightning', 'speechbrain', 'jax', 'paddle'}"
    code = f"import sys, voxmill; assert not {frameworks} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "python", check=True)
