"""Times a step of `train` in PyTorch. `train_N` is N processes of DDP over gloo on this machine."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path
from time import perf_counter

import torch
import torch.distributed as dist
from torch import nn

import timing
from train_network import BATCH, CLASSES, SIDE, network, optimizer

WARM_UP, STEPS = 10, 60
FORMATS = {"channels-first": torch.contiguous_format, "channels-last": torch.channels_last}


def seconds_per_step(memory_format: torch.memory_format) -> float:
    """The mean, as ours is. The batch is ready beforehand, which favours PyTorch."""
    model: nn.Module = network()
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=memory_format)
    if dist.is_initialized():
        model = nn.parallel.DistributedDataParallel(model, broadcast_buffers=False)
    sgd, start = optimizer(model), 0.0
    x = torch.rand(BATCH, 1, SIDE, SIDE).to(memory_format=memory_format)
    y = torch.randint(CLASSES, (BATCH,))
    for step in range(WARM_UP + STEPS):
        if step == WARM_UP:
            start = perf_counter()
        sgd.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        torch.autograd.backward(loss)
        sgd.step()
        loss.item()
    return (perf_counter() - start) / STEPS


def replica(case: str, rank: int, size: int, meeting: Path) -> None:
    """The replicas share the threads that one would have."""
    torch.set_num_threads(max(1, torch.get_num_threads() // size))
    if size > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        # Gloo greets on the standard output, where only the report may go.
        output = os.dup(1)
        os.dup2(2, 1)
        dist.init_process_group("gloo", meeting.as_uri(), rank=rank, world_size=size)
        os.dup2(output, 1)
    for setting, memory_format in FORMATS.items():
        seconds = seconds_per_step(memory_format)
        if rank == 0:
            timing.report(case, seconds, setting, f"PyTorch {torch.__version__}")
    if size > 1:
        dist.destroy_process_group()


def main() -> None:
    context = multiprocessing.get_context("spawn")
    for case in sys.argv[1:]:
        size = int(case.removeprefix("train_"))
        with tempfile.TemporaryDirectory() as folder:
            arguments = [(case, rank, size, Path(folder, "meeting")) for rank in range(size)]
            processes = [context.Process(target=replica, args=each) for each in arguments]
            for process in processes:
                process.start()
            for process in processes:
                process.join()
        if any(process.exitcode for process in processes):
            sys.exit(f"a replica of {case} failed")


if __name__ == "__main__":
    main()
