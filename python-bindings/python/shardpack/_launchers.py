"""What the program that started this process says of the others that it started."""

import os
from typing import NamedTuple

# The variables for the rank and the size. MPI comes first, since its ranks inherit those of a Slurm job.
_VARIABLES = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
]


class Task(NamedTuple):
    """One of the processes of `srun` or `mpirun`. They may train one model, or have nothing in common."""

    rank: int
    world_size: int
    size_variable: str


def find_task() -> Task | None:
    """This process, if Slurm or MPI has started it as one of several."""
    for rank_variable, size_variable in _VARIABLES:
        rank = os.environ.get(rank_variable, "")
        size = os.environ.get(size_variable, "")
        if not (rank.isdecimal() and size.isdecimal()):
            continue
        if int(size) < 2 or (size_variable == "SLURM_NTASKS" and _is_batch_script()):
            return None
        return Task(int(rank), int(size), size_variable)
    return None


def _is_batch_script() -> bool:
    """The script of `sbatch` runs once, as task 0, however many tasks its job has room for."""
    is_outside_a_step = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
    return is_outside_a_step and os.environ["SLURM_PROCID"] == "0"
