"""The same networks in PyTorch: data already in tensors, no DataLoader, channels last."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from jitdigits.inputs.arrays import Labelled
from jitdigits.support.threads import default_threads


def tensors(part: Labelled) -> tuple[Tensor, Tensor]:
    X, y = part.images[:, None] / np.float32(255), part.labels.astype(np.int64)
    return torch.from_numpy(X), torch.from_numpy(y)


def _epoch(
    net: nn.Module, loss: Callable, X: Tensor, y: Tensor, batch: int, step: Callable[[], object]
) -> None:
    order = torch.randperm(len(y))
    for images, labels in zip(X[order].split(batch), y[order].split(batch), strict=True):
        loss(net(images), labels).backward()
        step()


def _sgd(net: nn.Module, lr: float) -> Callable[[], None]:
    """Quicker than torch.optim.SGD, whose overhead shows in networks this small."""
    weights = list(net.parameters())

    def step() -> None:
        for w in weights:
            w.data.add_(w.grad, alpha=-lr)
            w.grad = None

    return step


def mlp_epoch(X: Tensor, y: Tensor, batch: int, threads: int) -> None:
    torch.set_num_threads(threads)
    net = nn.Sequential(nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
    _epoch(net, functional.cross_entropy, X.flatten(1), y, batch, _sgd(net, 0.01))


def cnn_epoch(X: Tensor, y: Tensor) -> None:
    torch.set_num_threads(default_threads())
    net = nn.Sequential(
        *(nn.Conv2d(1, 6, 5), nn.Sigmoid(), nn.AvgPool2d(2)),
        *(nn.Conv2d(6, 12, 5), nn.Sigmoid(), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(192, 10), nn.Sigmoid()),
    ).to(memory_format=torch.channels_last)

    def loss(outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.mse_loss(outputs, targets, reduction="sum") / (2 * len(targets))

    _epoch(net, loss, X, functional.one_hot(y).float(), 50, _sgd(net, 1.0))


def time_to_99(X: Tensor, y: Tensor, bfloat16: bool = False) -> nn.Module:
    """The one-epoch network and settings of tuomaso/train_mnist_fast."""
    torch.set_num_threads(default_threads())
    net = nn.Sequential(
        *(nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(800, 256), nn.ReLU(), nn.Linear(256, 10)),
    ).to(memory_format=torch.channels_last)
    adam = torch.optim.Adam(net.parameters(), betas=(0.7, 0.9), fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(adam, 0.01, -(-len(y) // 256), cycle_momentum=False)
    forward = torch.autocast("cpu", torch.bfloat16, enabled=bfloat16)(net.forward)
    loss = functional.cross_entropy
    _epoch(forward, loss, X, y, 256, lambda: (adam.step(), cycle.step(), adam.zero_grad()))
    return net


def accuracy(net: nn.Module, X: Tensor, y: Tensor) -> float:
    with torch.no_grad():
        answers = torch.cat([net(some).argmax(1) for some in X.split(500)])
    return float((answers == y).float().mean())
