"""The loader in the tasks of Slurm and MPI, which are told apart by their variables."""

import re

import pytest

import shardpack as sp
from support.loading import flat, numbered, one_pass

pytestmark = pytest.mark.filterwarnings("error")

EVERYTHING = list(range(8))
BATCH_SCRIPT = {"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "16"}
STEP = BATCH_SCRIPT | {"SLURM_STEP_ID": "0"}
# The variables for the rank and the size, and what else each task has.
LAUNCHERS = {
    "srun": ("SLURM_PROCID", "SLURM_NTASKS", STEP),
    "srun on part of a job": ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", STEP),
    "Open MPI": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {}),
    "Open MPI in a Slurm job": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", STEP),
    "MPICH and Intel MPI": ("PMI_RANK", "PMI_SIZE", {}),
    "MVAPICH": ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {}),
}


@pytest.fixture
def export(monkeypatch):
    def export(variables: dict[str, str]) -> None:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return export


def read(**options) -> list[int]:
    return sorted(flat(one_pass(sp.Loader(numbered(8), 2, **options))))


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_task_keeps_the_whole_dataset_with_a_warning_whose_two_remedies_work(export, launcher):
    rank_variable, size_variable, others = LAUNCHERS[launcher]
    shares = []
    for rank in range(4):
        export(others | {rank_variable: str(rank), size_variable: "4"})
        with pytest.warns(RuntimeWarning, match=f"{size_variable} is 4") as caught:
            assert read() == EVERYTHING
        [warning] = caught
        assert warning.filename.endswith("loading.py")
        together, alone = map(int, re.findall(r"world_size=(\d+)", str(warning.message)))
        assert read(world_size=alone) == EVERYTHING
        shares.append(read(world_size=together))
        assert shares[-1] == read(rank=rank, world_size=4)
    assert sorted(flat(shares)) == EVERYTHING


@pytest.mark.parametrize(
    "variables",
    [
        BATCH_SCRIPT,
        STEP | {"SLURM_STEP_NUM_TASKS": "1"},
        STEP | {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "1"},
        STEP | {"WORLD_SIZE": "1"},
        {"SLURM_NTASKS": "4"},
        {"PMI_RANK": "first", "PMI_SIZE": "4"},
    ],
    ids=["sbatch", "srun -n 1", "mpirun -n 1", "WORLD_SIZE", "salloc", "no number"],
)
def test_a_process_on_its_own_is_not_warned(export, variables):
    export(variables)
    assert read() == EVERYTHING


def test_world_size_from_the_environment_takes_the_tasks_rank_unless_there_is_another(export):
    export(STEP | {"SLURM_PROCID": "1", "SLURM_NTASKS": "4", "WORLD_SIZE": "4"})
    assert read() == read(rank=1, world_size=4)
    export({"RANK": "3"})
    assert read() == read(rank=3, world_size=4)


def test_a_tasks_rank_is_not_taken_for_a_world_of_another_size(export):
    export(STEP | {"SLURM_PROCID": "1", "SLURM_NTASKS": "2"})
    with pytest.raises(sp.UsageError, match="rank is not known"):
        read(world_size=4)
