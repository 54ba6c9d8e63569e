"""Several ranks on this machine, under Open MPI."""

import contextlib
from pathlib import Path

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "pml", "ob1"]
MPIRUN += ["--mca", "btl", "self,vader", "--mca", "btl_vader_single_copy_mechanism", "none"]


def ranks_of(launcher):
    """The ids of the processes that mpirun has started on this machine, by rank."""
    found = {}
    for pid in Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split():
        with contextlib.suppress(FileNotFoundError):
            for variable in Path(f"/proc/{pid}/environ").read_text().split("\0"):
                if variable.startswith("OMPI_COMM_WORLD_RANK="):
                    found[int(variable.split("=")[1])] = int(pid)
    return found
