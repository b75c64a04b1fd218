"""HumanNet, Table 2: from 2048 scene points to one box per anchor."""

import torch
from torch import Tensor, nn

from humannet_ros.models.paper.pointnet import GLOBAL_FEATURE_COUNT, PointNet
from humannet_ros.models.shapes import SCENE_POINT_COUNT

PAPER_ANCHORS = ((0.55, 1.7, 0.55), (0.95, 1.65, 0.95), (0.55, 1.1, 0.55), (1.0, 0.65, 1.0))
"""Width, height and depth in meters: standing, striding or reaching, crouched or a child, low."""
ANCHOR_ORIGIN = (0.0, 0.0, 4.5)
"""Center of the anchors in the level frame, in meters: where HumanNet's subjects stand."""
_OFFSET_SCALE = 0.5  # meters per unit of encoded offset


class PaperClipping(nn.Module):
    """Predicts one axis-aligned box, encoded as an offset and a log size relative to an anchor."""

    anchors: Tensor
    origin: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.encoder = PointNet(3, gain=2.0)
        self.hidden = nn.Linear(GLOBAL_FEATURE_COUNT, 512)
        self.box_head = nn.Linear(512, len(PAPER_ANCHORS) * 7)
        nn.init.zeros_(self.box_head.weight)
        self.register_buffer("anchors", torch.tensor(PAPER_ANCHORS), persistent=False)
        self.register_buffer("origin", torch.tensor(ANCHOR_ORIGIN), persistent=False)

    @staticmethod
    def create_example_inputs() -> tuple[Tensor]:
        """Return a placeholder input for one scene."""
        return (torch.ones(1, SCENE_POINT_COUNT, 3),)

    def encode_boxes(self, boxes: Tensor) -> Tensor:
        """Encode (B, 6) centers and sizes relative to each anchor, as (B, 4, 6)."""
        offsets = (boxes[:, None, :3] - self.origin) / _OFFSET_SCALE
        scales = (boxes[:, None, 3:] / self.anchors).log()
        return torch.cat([offsets.expand_as(scales), scales], dim=2)

    def decode_boxes(self, codes: Tensor) -> Tensor:
        """Invert `encode_boxes`; return (B, 4, 6) centers and sizes."""
        centers = self.origin + _OFFSET_SCALE * codes[..., :3]
        return torch.cat([centers, self.anchors * codes[..., 3:6].exp()], dim=2)

    def predict_codes(self, cloud: Tensor) -> Tensor:
        """Map (B, N, 3) points to (B, 4, 7): each anchor's encoded box and confidence logit."""
        hidden = self.hidden(self.encoder(cloud - self.origin)[1]).relu()
        with torch.autocast(cloud.device.type, enabled=False):
            return self.box_head(0.25 * hidden.float()).unflatten(1, (len(PAPER_ANCHORS), 7))

    def forward(self, cloud: Tensor) -> tuple[Tensor, Tensor]:
        """Return each anchor's (B, 4) confidence and (B, 4, 6) center and size."""
        codes = self.predict_codes(cloud)
        return codes[..., 6].sigmoid(), self.decode_boxes(codes)
