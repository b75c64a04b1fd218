"""Layered Pose's invariant channels: rotation-invariant histograms of oriented gradients."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_ORDER_COUNT = 6
_RING_RADII = (9.0, 18.0)  # crop pixels
_CELL_SIZE = 4  # crop pixels
_KERNEL_RADIUS = 6  # cells
FOURIER_CHANNELS = _ORDER_COUNT * (1 + 2 * len(_RING_RADII))


def _create_kernels() -> Tensor:
    """Return complex filters for each order m: a disk, and rings with m phase cycles."""
    offsets = _CELL_SIZE * torch.arange(-_KERNEL_RADIUS, _KERNEL_RADIUS + 1.0)
    position = torch.complex(*torch.meshgrid(offsets, offsets, indexing="xy"))
    filters = []
    for order in range(_ORDER_COUNT):
        for radius in (0.0, *_RING_RADII):
            weight = (1 - (position.abs() - radius).abs() / _RING_RADII[0]).clamp(min=0)
            kernel = torch.polar(weight / weight.sum(), position.angle() * (order if radius else 0))
            filters += [(kernel.real, -kernel.imag), (kernel.imag, kernel.real)]
    return torch.stack([torch.stack(pair) for pair in filters])


class FourierHog(nn.Module):
    """Fourier HOG (Liu et al., 2014).

    An image rotation shifts order m of the gradient and the ring of order m by opposite phases,
    so their product is invariant, as is the magnitude of the disk response.
    """

    kernels: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("kernels", _create_kernels(), persistent=False)

    def forward(self, luma: Tensor) -> Tensor:
        """Map the (B, 1, 128, 128) half-resolution crop to (B, 30, 32, 32) features."""
        padded = functional.pad(luma, (1, 1, 1, 1), mode="replicate")
        gradient_x = padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]
        gradient_y = padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]
        magnitude = (gradient_x.square() + gradient_y.square() + 1e-8).sqrt()
        cos, sin = gradient_x / magnitude, -gradient_y / magnitude
        real, imaginary, orders = magnitude, torch.zeros_like(magnitude), []
        for _ in range(_ORDER_COUNT):
            orders += [real, imaginary]
            real, imaginary = real * cos - imaginary * sin, real * sin + imaginary * cos
        cells = functional.avg_pool2d(torch.stack(orders, dim=4)[:, 0].permute(0, 3, 1, 2), 2)
        cells = cells / (functional.avg_pool2d(cells[:, :1], 5, 1, 2) + 0.01)
        responses = functional.conv2d(cells, self.kernels, None, 2, _KERNEL_RADIUS, 1, _ORDER_COUNT)
        disk, rings = responses.unflatten(1, (_ORDER_COUNT, -1)).split([2, 2 * len(_RING_RADII)], 2)
        disk_magnitude = (disk.square().sum(dim=2, keepdim=True) + 1e-8).sqrt()
        return torch.cat([disk_magnitude, rings], dim=2).flatten(1, 2)
