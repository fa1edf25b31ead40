"""Times MPI's sum of f32 between two processes of this machine, in place and not."""

import os
import sys
from functools import partial
from pathlib import Path

import all_reduce_cases
import timing

AS_RANK = "--as-rank"


def measure(cases: list[str]) -> None:
    # Importing it starts MPI, which the launcher must not do.
    import numpy as np
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    if world.size != all_reduce_cases.RANKS:
        sys.exit(f"the launcher started a world of {world.size}")
    name, numbers = MPI.get_vendor()
    version = f"{name} {'.'.join(map(str, numbers))}"
    for case in cases:
        x = np.ones(all_reduce_cases.elements(case), np.float32)
        y = np.ones_like(x)
        for setting, source in {"in place": MPI.IN_PLACE, "out of place": x}.items():
            seconds = all_reduce_cases.median(case, partial(world.Allreduce, source, y))
            if world.rank == 0:
                timing.report(case, seconds, setting, version)


def main() -> None:
    if sys.argv[1:2] == [AS_RANK]:
        measure(sys.argv[2:])
        return
    launcher = str(Path(sys.executable).with_name("mpiexec"))
    ranks = ["-n", str(all_reduce_cases.RANKS)]
    os.execv(launcher, [launcher, *ranks, sys.executable, __file__, AS_RANK, *sys.argv[1:]])


if __name__ == "__main__":
    main()
