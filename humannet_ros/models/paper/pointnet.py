"""The encoder of HumanNet's Tables 2 and 3: 64, 128 and 1024 features per point, max-pooled."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

GLOBAL_FEATURE_COUNT = 1024


class _LinearMaxPool(torch.autograd.Function):
    """A linear layer fused with max pooling over points. Backward visits only the argmax points."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor) -> Tensor:
        matrix = weight.to(hidden.dtype).T
        # Pooling is vectorized only for channels-last images. Two clouds fit in the CPU cache.
        chunks = hidden.split(len(hidden) if hidden.is_cuda else 2)
        images = ((chunk @ matrix)[:, None].permute(0, 3, 1, 2) for chunk in chunks)
        results = [functional.adaptive_max_pool2d(image, 1, True) for image in images]
        pooled, argmax = (torch.cat(column).flatten(1) for column in zip(*results, strict=True))
        context.save_for_backward(hidden, weight, argmax)
        return pooled.float()

    @staticmethod
    def backward(context: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor]:
        hidden, weight, argmax = context.saved_tensors
        points = hidden.flatten(0, 1).float()
        argmax = argmax + torch.arange(0, len(points), hidden.shape[1]).to(argmax)[:, None]
        sum_rows = partial(functional.embedding_bag, mode="sum")
        weight_gradient = sum_rows(argmax.T, points, per_sample_weights=output_gradient.T)
        order, counts = argmax.flatten().argsort(), argmax.flatten().bincount(None, len(points))
        hidden_gradient = sum_rows(
            order % len(weight),
            weight,
            counts.cumsum(0) - counts,
            per_sample_weights=output_gradient.flatten()[order],
        )
        return hidden_gradient.to(hidden.dtype).view_as(hidden), weight_gradient


class PointNet(nn.Module):
    """Maps a cloud of any size to one vector that is invariant to point order."""

    def __init__(self, channels: int, gain: float) -> None:
        """Build the layers for `channels` per point; `gain` scales meters to about unit size."""
        super().__init__()
        self.gain = gain
        self.linear1 = nn.Linear(channels, 64)
        self.linear2 = nn.Linear(64, 128)
        self.linear3 = nn.Linear(128, GLOBAL_FEATURE_COUNT, bias=False)
        self.norm = nn.BatchNorm1d(GLOBAL_FEATURE_COUNT)
        nn.init.normal_(self.linear1.weight, std=0.6)
        nn.init.normal_(self.linear1.bias, std=0.8)
        nn.init.kaiming_normal_(self.linear2.weight)

    def freeze_as(self, dtype: torch.dtype) -> None:
        """Cast the wide layers to `dtype`, for inference only."""
        self.linear2.to(dtype)
        self.linear3.to(dtype)

    def compute_point_features(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the activations of `linear1` and `linear2` for (..., channels) `points`."""
        with torch.autocast(points.device.type, enabled=False):
            local_features = self.linear1(self.gain * points).relu_()
        return local_features, self.linear2(local_features.to(self.linear2.weight.dtype)).relu_()

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return (B, N, 64) per-point features and (B, 1024) global features."""
        local_features, hidden = self.compute_point_features(points)
        if self.training:
            pooled = _LinearMaxPool.apply(hidden, self.linear3.weight)
        else:
            pooled = self.linear3(hidden).amax(dim=1).float()
        return local_features, self.norm(pooled)
