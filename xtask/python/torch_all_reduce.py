"""Times the sum of f32 in place by PyTorch's gloo, between two processes of this machine."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
import torch.distributed
import torch.multiprocessing

import all_reduce_cases
import timing


def measure(rank: int, meeting_place: str, cases: list[str]) -> None:
    ranks = all_reduce_cases.RANKS
    torch.set_num_threads(max(1, torch.get_num_threads() // ranks))
    # Gloo announces its connections on the standard output, which must hold only the report.
    output = os.dup(1)
    os.dup2(2, 1)
    torch.distributed.init_process_group("gloo", meeting_place, rank=rank, world_size=ranks)
    os.dup2(output, 1)
    for case in cases:
        x = torch.ones(all_reduce_cases.elements(case))
        seconds = all_reduce_cases.median(case, partial(torch.distributed.all_reduce, x))
        if rank == 0:
            timing.report(case, seconds, "in place", f"PyTorch {torch.__version__}")
    torch.distributed.destroy_process_group()


def main() -> None:
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    with tempfile.TemporaryDirectory() as folder:
        meeting_place = (Path(folder) / "ranks").as_uri()
        torch.multiprocessing.spawn(measure, (meeting_place, sys.argv[1:]), all_reduce_cases.RANKS)


if __name__ == "__main__":
    main()
