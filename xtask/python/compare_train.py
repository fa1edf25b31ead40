"""Compares `train` with PyTorch in double precision, from the same weights and batches."""

import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from train_network import BATCH, CLASSES, SIDE, network, optimizer

STEPS, HELD_OUT = 20, 500
# Rounding grows from step to step, and now and then it changes which pixel a pooling takes.
LOSS_BOUND, WEIGHT_BOUND = 2e-4, 1e-3


def write_examples(folder: Path, name: str, patterns: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Writes noisy copies of each class's pattern in MNIST's format, and returns them."""
    labels = torch.randint(CLASSES, (count,))
    pixels = (40 * patterns[labels] + 215 * torch.rand(count, SIDE, SIDE)).byte()
    for kind, array in [("images-idx3", pixels), ("labels-idx1", labels.byte())]:
        header = struct.pack(f">4B{array.dim()}I", 0, 0, 8, array.dim(), *array.shape)
        (folder / f"{name}-{kind}-ubyte").write_bytes(header + array.numpy().tobytes())
    return pixels.double().unsqueeze(1) / 255, labels


def reference(model: nn.Module, images: Tensor, labels: Tensor, replicas: int) -> list[float]:
    """Trains on the mean of the replicas' losses. Each normalizes by its own batch."""
    sgd, losses = optimizer(model), []
    batches = zip(images.split(BATCH), labels.split(BATCH), strict=True)
    for step in range(1, STEPS + 1):
        sgd.zero_grad()
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.momentum = max(0.1, 1 / step)
        total, each = 0.0, []
        for _ in range(replicas):
            x, y = next(batches)
            each.append({name: buffer.clone() for name, buffer in model.named_buffers()})
            logits = torch.func.functional_call(model, each[-1], (x,))
            loss = nn.functional.cross_entropy(logits, y) / replicas
            torch.autograd.backward(loss)
            total += loss.item()
        sgd.step()
        for name, buffer in model.named_buffers():
            buffer.copy_(torch.stack([own[name].double() for own in each]).mean(0))
        losses.append(total)
    return losses


def compare(program: str, folder: Path, replicas: int) -> bool:
    torch.manual_seed(replicas)
    patterns = torch.rand(CLASSES, 1, 7, 7).round()
    patterns = nn.functional.interpolate(patterns, SIDE).squeeze(1)
    images, labels = write_examples(folder, "train", patterns, STEPS * BATCH * replicas)
    held_out, answers = write_examples(folder, "t10k", patterns, HELD_OUT)
    model, first, last = network(), folder / "first.safetensors", folder / "last.safetensors"
    save_file(model.state_dict(), first)

    command = [program, "--json", "--no-shuffle", f"--replicas={replicas}", f"--steps={STEPS}"]
    command += [f"--data={folder}", f"--weights={first}", f"--output={last}"]
    ours: Any = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    losses = reference(model.double(), images, labels, replicas)
    print(f"{replicas} replicas on {', '.join(ours['devices'])}\nstep       ours    PyTorch")
    pairs = list(zip(ours["losses"], losses, strict=True))
    for step, (got, wanted) in enumerate(pairs, start=1):
        print(f"{step:4} {got:10.6f} {wanted:10.6f}")

    saved = load_file(last)
    state = {name: x for name, x in model.state_dict().items() if x.is_floating_point()}
    loss_error = max(abs(got - wanted) for got, wanted in pairs)
    weight_error = max(float((saved[name] - x).abs().max()) for name, x in state.items())
    accuracy = float((model.eval()(held_out).argmax(1) == answers).double().mean())
    agrees = loss_error <= LOSS_BOUND and weight_error <= WEIGHT_BOUND
    agrees = agrees and abs(accuracy - ours["accuracy"]) <= 2 / HELD_OUT
    print(
        f"{'ok    ' if agrees else 'FAILED'}  losses within {loss_error:.1e},",
        f"weights within {weight_error:.1e}, accuracy {ours['accuracy']:.3f} and {accuracy:.3f}",
    )
    return agrees


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        outcomes = [compare(sys.argv[1], Path(folder), replicas) for replicas in (1, 2)]
    if not all(outcomes):
        sys.exit("train differs from PyTorch")
    print("train agrees with PyTorch")


if __name__ == "__main__":
    main()
