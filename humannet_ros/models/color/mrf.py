"""Joint candidates from heatmaps, and Layered Pose's fully connected MRF that scores them."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.models.shapes import COLOR_CROP_SIZE

HEATMAP_SIZE, CANDIDATE_COUNT = 64, 4
PRIOR_SIZE = 21
_CELL_SIZE = COLOR_CROP_SIZE / HEATMAP_SIZE  # crop pixels
_PEAK_RADIUS = 2  # cells
_BLOCK_SIZE = 4  # cells


def compute_cell_centers(device: torch.device, grid_size: int = HEATMAP_SIZE) -> Tensor:
    """Return the (grid_size,) cell centers along one axis, in crop pixels."""
    return (torch.arange(grid_size, device=device) + 0.5) * (COLOR_CROP_SIZE / grid_size) - 0.5


def find_candidates(heatmaps: Tensor) -> tuple[Tensor, Tensor]:
    """Find the highest local maxima of (B, J, 64, 64) probability `heatmaps`.

    Returns:
        (B, J, 4, 2) crop pixels, and the (B, J, 4) probability mass around each.
    """
    # Max pooling over 4x4 blocks shortens the top-k search.
    pooled = functional.max_pool2d(heatmaps, _BLOCK_SIZE).flatten(2)
    maxima, blocks = pooled.topk(3 * CANDIDATE_COUNT, dim=2)
    blocks_per_row = HEATMAP_SIZE // _BLOCK_SIZE
    block_offsets = torch.arange(_BLOCK_SIZE, device=heatmaps.device)
    corners = _BLOCK_SIZE * (blocks // blocks_per_row * HEATMAP_SIZE + blocks % blocks_per_row)
    cells = corners[..., None] + (block_offsets[:, None] * HEATMAP_SIZE + block_offsets).flatten()
    values = heatmaps.flatten(2).gather(2, cells.flatten(2)).view_as(cells)
    cells = cells.gather(3, values.argmax(dim=3, keepdim=True))

    # Non-maximum suppression.
    rows, columns = (cells // HEATMAP_SIZE).float(), (cells % HEATMAP_SIZE).float()
    distances = torch.maximum(
        (rows - rows.transpose(2, 3)).abs(), (columns - columns.transpose(2, 3)).abs()
    )
    is_lower = maxima[..., None] < maxima[..., None, :]
    suppressed = ((distances <= 2 * _PEAK_RADIUS) & is_lower).any(dim=3)
    peaks = torch.where(suppressed, -1.0, maxima).topk(CANDIDATE_COUNT, dim=2)
    cells = cells.gather(2, peaks.indices[..., None])

    # Subpixel position: the centroid of the patch around each peak.
    offsets = torch.arange(-_PEAK_RADIUS, _PEAK_RADIUS + 1, device=heatmaps.device)
    rows = (cells // HEATMAP_SIZE + offsets).clamp(0, HEATMAP_SIZE - 1)
    columns = (cells % HEATMAP_SIZE + offsets).clamp(0, HEATMAP_SIZE - 1)
    patch_cells = rows[..., None] * HEATMAP_SIZE + columns[..., None, :]
    patches = heatmaps.flatten(2).gather(2, patch_cells.flatten(2)).view_as(patch_cells) + 1e-12
    mass = patches.sum(dim=(3, 4))
    moments = [(patches.sum(dim=3) * columns).sum(dim=3), (patches.sum(dim=4) * rows).sum(dim=3)]
    pixels = (torch.stack(moments, dim=3) / mass[..., None] + 0.5) * _CELL_SIZE - 0.5
    return pixels, mass * (peaks.values >= 0) + 1e-6


def compute_prior_coordinates(offsets: Tensor) -> Tensor:
    """Map `offsets` in crop pixels to prior table coordinates (-1 to 1), finest near zero."""
    return 1.4 * offsets / (offsets.abs() + 64)


class SpatialMrf(nn.Module):
    """The logarithm of Layered Pose's Eq. 3, which differs from the paper's Eq. 4.

    Each heatmap is reduced to its candidates, so the convolution becomes a short sum.

    Attributes:
        priors: (J * J, 1, 21, 21) log density of joint i's offset from joint v, at row i * J + v.
        weights: (J, J) the paper's beta.
        biases: (J, J) logarithm of the paper's epsilon.
        unary_weights: (J,) the paper's lambda.
    """

    off_diagonal: Tensor

    def __init__(self, joint_count: int) -> None:
        super().__init__()
        self.priors = nn.Parameter(torch.zeros(joint_count**2, 1, PRIOR_SIZE, PRIOR_SIZE))
        self.weights = nn.Parameter(torch.full((joint_count, joint_count), 0.08))
        self.biases = nn.Parameter(torch.full((joint_count, joint_count), -4.0))
        self.unary_weights = nn.Parameter(torch.ones(joint_count))
        self.register_buffer("off_diagonal", 1 - torch.eye(joint_count), persistent=False)

    def forward(self, pixels: Tensor, mass: Tensor) -> Tensor:
        """Return the (B, J, K) log scores of the candidates from `find_candidates`."""
        batch_size, joint_count = pixels.shape[:2]
        by_joint = pixels.transpose(0, 1)
        offsets = by_joint[:, None, :, :, None] - by_joint[None, :, :, None]  # i, v, B, K, K, 2
        grid = compute_prior_coordinates(offsets)
        grid = grid.reshape(joint_count * joint_count, batch_size, -1, 2)
        priors = functional.grid_sample(self.priors, grid, "bilinear", "border", True).exp()
        probabilities = (mass / mass.sum(dim=2, keepdim=True)).transpose(0, 1)
        messages = (priors.reshape(offsets.shape[:5]) * probabilities[:, :, None]).sum(dim=4)
        log_messages = (messages + self.biases.exp()[..., None, None]).log()
        pairwise = ((self.weights * self.off_diagonal)[..., None, None] * log_messages).sum(dim=1)
        return self.unary_weights[:, None] * mass.log() + pairwise.transpose(0, 1)
