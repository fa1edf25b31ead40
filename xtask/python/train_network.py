"""The network and the optimizer of `train`, in PyTorch."""

from collections import OrderedDict

import torch
from torch import nn

BATCH, SIDE, CLASSES = 32, 28, 10


def network() -> nn.Sequential:
    """Its state has the names of `train`'s weights."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, (inputs, outputs) in enumerate([(1, 16), (16, 32)], start=1):
        layers[f"conv{number}"] = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers[f"bn{number}"] = nn.BatchNorm2d(outputs)
        layers[f"pool{number}"] = nn.MaxPool2d(2)
        layers[f"relu{number}"] = nn.ReLU(inplace=True)
    layers["flatten"] = nn.Flatten()
    layers["fc"] = nn.Linear(32 * (SIDE // 4) ** 2, CLASSES)
    return nn.Sequential(layers)


def optimizer(model: nn.Module) -> torch.optim.SGD:
    return torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
