"""The part model: from a crop of one person to 2D keypoints and a person confidence."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.models.color.blazepose import HEAVY_OUTPUTS, BackboneFeatures, BlazePoseBackbone
from humannet_ros.models.color.decoder import DECODER_WIDTHS, HeatmapDecoder
from humannet_ros.models.color.mrf import (
    HEATMAP_SIZE,
    SpatialMrf,
    compute_cell_centers,
    find_candidates,
)
from humannet_ros.models.color.part_hierarchy import HEATMAP_JOINTS, PART_COUNT, PartVisibility
from humannet_ros.models.paper.fourier_hog import FourierHog
from humannet_ros.models.shapes import COLOR_CROP_SIZE

_YUV_FROM_RGB = ((0.299, 0.587, 0.114), (-0.147, -0.289, 0.436), (0.615, -0.515, -0.100))
_JOINT_COUNT = len(HEATMAP_JOINTS)
_JOINT_FEATURE_COUNT = DECODER_WIDTHS[0] + 8
_CODE_SIZE, _HIDDEN_WIDTH = 16, 128
_MIN_HEATMAP_LOGIT = -14.0
_HEAVY_WEIGHT = 0.6  # of the heavy backbone in the blended heatmaps
_BOUNDS_PENALTY, _MAX_BOUNDS_PENALTY = 0.4, 8.0  # logits per crop pixel out of bounds; logits


class PartModelOutput(NamedTuple):
    """One person per crop, in crop pixels. K is the number of candidates per joint."""

    pixels: Tensor  # (B, 13, 2) the selected candidates
    log_errors: Tensor  # (B, 13) log of their mean absolute error per axis
    visibility: Tensor  # (B, 13) logits
    confidence: Tensor  # (B,) logit that the crop shows a person
    heatmaps: Tensor  # (B, 13, 4096) log probabilities
    part_maps: Tensor  # (B, 26, 16, 16) logits
    part_visibility: Tensor  # (B, 26) logits
    candidates: Tensor  # (B, 13, K, 2)
    candidate_scores: Tensor  # (B, 13, K) log scores


class YuvPooling(nn.Module):
    """Average-pools (B, 3, H, W) RGB in [0, 255] and converts it to YUV with Y in [0, 1]."""

    weights: Tensor

    def __init__(self, stride: int) -> None:
        super().__init__()
        weights = torch.tensor(_YUV_FROM_RGB)[..., None, None].repeat(1, 1, stride, stride)
        self.register_buffer("weights", weights / (255 * stride**2), persistent=False)
        self._stride = stride

    def forward(self, image: Tensor) -> Tensor:
        return functional.conv2d(image, self.weights.to(image.dtype), stride=self._stride)


class InputChannels(nn.Module):
    """Maps RGB in [0, 255] to (B, 3, 64, 64) YUV and, if `fourier`, the Fourier HOG channels."""

    def __init__(self, *, fourier: bool) -> None:
        super().__init__()
        self.yuv, self.half_size_yuv = YuvPooling(COLOR_CROP_SIZE // HEATMAP_SIZE), YuvPooling(2)
        self.hog = FourierHog() if fourier else None

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        fourier = None if self.hog is None else self.hog(self.half_size_yuv(image.float())[:, :1])
        return self.yuv(image), fourier


class ConfidenceHead(nn.Module):
    """Predicts each selected joint's log error and visibility, and the person confidence."""

    def __init__(self) -> None:
        super().__init__()
        self.joint_embeddings = nn.Parameter(0.1 * torch.randn(_JOINT_COUNT, 2 * _CODE_SIZE))
        self.embedding = nn.Linear(_JOINT_FEATURE_COUNT, 2 * _CODE_SIZE)
        feature_count = _JOINT_COUNT * (_CODE_SIZE + 3) + DECODER_WIDTHS[-1] + PART_COUNT + 1
        self.mlp = nn.Sequential(
            nn.Linear(feature_count, _HIDDEN_WIDTH),
            nn.ReLU(),
            nn.Dropout(0.1),
            nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH),
            nn.ReLU(),
        )
        self.joint_head = nn.Linear(2 * _CODE_SIZE, 2)
        self.global_head = nn.Linear(_HIDDEN_WIDTH, 2 * _JOINT_COUNT + 1)

    def forward(
        self, joint_features: Tensor, crop_features: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Take (B, 13, C) `joint_features`, starting with x, y, z, and (B, D) `crop_features`."""
        codes = (self.embedding(joint_features) + self.joint_embeddings).relu()
        pose = joint_features[..., :3] - joint_features[..., :3].mean(dim=1, keepdim=True)
        features = [codes[..., :_CODE_SIZE].flatten(1), 2 * pose.flatten(1), crop_features]
        outputs = self.global_head(self.mlp(torch.cat(features, dim=1)))
        confidence, per_joint = outputs.split([1, 2 * _JOINT_COUNT], dim=1)
        per_joint = self.joint_head(codes) + per_joint.unflatten(1, (_JOINT_COUNT, 2))
        log_errors, visibility = per_joint.unbind(2)
        return log_errors + 1.5, visibility, confidence[:, 0]


class PartModel(nn.Module):
    """The first two layers of Layered Pose, on a frozen BlazePose backbone.

    `heavy` blends in the heatmaps of BlazePose Heavy. The other flags are `config.STAGES`.
    """

    heavy_weights: Tensor

    def __init__(
        self,
        backbone_path: Path,
        heavy_backbone_path: Path,
        *,
        heavy: bool = False,
        fourier: bool = True,
        visibility: bool = True,
        mrf: bool = True,
    ) -> None:
        super().__init__()
        self.backbone = BlazePoseBackbone(backbone_path)
        self.heavy_backbone = (
            BlazePoseBackbone(heavy_backbone_path, HEAVY_OUTPUTS) if heavy else None
        )
        # BlazePose's heatmap 0 is the nose, not the head center, so it gets no weight.
        weights = torch.tensor([0.0] + [_HEAVY_WEIGHT] * (_JOINT_COUNT - 1))
        self.register_buffer("heavy_weights", weights[:, None, None], persistent=False)
        self.channels = InputChannels(fourier=fourier)
        self.decoder = HeatmapDecoder()
        self.visibility = PartVisibility()
        self.mrf = SpatialMrf(_JOINT_COUNT)
        self.confidence_head = ConfidenceHead()
        self.backbone_gains = nn.Parameter(torch.ones(_JOINT_COUNT, 1, 1))
        self._uses_visibility, self._uses_mrf = visibility, mrf

    @staticmethod
    def create_example_inputs() -> tuple[Tensor, Tensor]:
        """Return placeholder inputs for one person."""
        crop = torch.ones(1, COLOR_CROP_SIZE, COLOR_CROP_SIZE, 3, dtype=torch.uint8)
        return crop, torch.ones(1, 4, 3)

    def compute_outputs(
        self,
        features: BackboneFeatures,
        yuv: Tensor,
        fourier: Tensor | None,
        edges: Tensor | None = None,
        heavy_heatmaps: Tensor | None = None,
    ) -> PartModelOutput:
        """Run the trainable layers.

        Args:
            features: Output of `backbone`.
            yuv: First output of `InputChannels`.
            fourier: Second output of `InputChannels`.
            edges: (B, 4, 3) `RotatedRoi.edges`.
            heavy_heatmaps: (B, 13, 64, 64) logits of `heavy_backbone`.
        """
        residuals, part_maps, feature_map, global_features = self.decoder(features, yuv, fourier)
        with torch.autocast(residuals.device.type, enabled=False):
            part_visibility = self.visibility(part_maps.amax(dim=(2, 3)))
            part_weights = part_visibility.sigmoid()
            if not self._uses_visibility:
                part_weights = torch.ones_like(part_weights)
            weighted_parts = 4 * part_weights[..., None, None] * part_maps.sigmoid()
            logits = self.decoder.combine_heatmaps(residuals, weighted_parts)
            backbone_logits = features.heatmaps.clamp(min=_MIN_HEATMAP_LOGIT).contiguous()
            logits = logits + self.backbone_gains * backbone_logits
            if heavy_heatmaps is not None:
                heavy_logits = heavy_heatmaps.clamp(min=_MIN_HEATMAP_LOGIT)
                logits = logits + self.heavy_weights * (heavy_logits - logits)
            if edges is not None:
                logits = logits + _compute_bounds_penalty(edges)
            heatmaps = logits.flatten(2).log_softmax(dim=2)

            grid_shape = (HEATMAP_SIZE, HEATMAP_SIZE)
            candidates, mass = find_candidates(heatmaps.detach().exp().unflatten(2, grid_shape))
            scores = self.mrf(candidates, mass) if self._uses_mrf else mass.log()
            probabilities = scores.detach().softmax(dim=2)
            best = scores.argmax(dim=2, keepdim=True)
            pixels = candidates.gather(2, best[..., None].expand(-1, -1, 1, 2))[:, :, 0]

            landmarks = features.landmarks.float()
            joint_features = [
                (pixels + 0.5) * (2 / COLOR_CROP_SIZE) - 1,
                landmarks[..., 2:3] / COLOR_CROP_SIZE,
                landmarks[..., 3:] / 4,
                2 * mass.gather(2, best),
                2 * probabilities.gather(2, best),
                (landmarks[..., :2] - pixels).abs().sum(dim=2, keepdim=True).add(4).log() - 3,
                _sample_bilinear(feature_map, pixels),
            ]
            crop_features = [global_features, 2 * part_weights, features.presence.float() / 8]
            log_errors, visibility, confidence = self.confidence_head(
                torch.cat(joint_features, dim=2), torch.cat(crop_features, dim=1)
            )
        return PartModelOutput(
            pixels=pixels,
            log_errors=log_errors,
            visibility=visibility,
            confidence=confidence,
            heatmaps=heatmaps,
            part_maps=part_maps,
            part_visibility=part_visibility,
            candidates=candidates,
            candidate_scores=scores,
        )

    def forward(self, crops: Tensor, edges: Tensor) -> tuple[Tensor, ...]:
        """Map (B, 256, 256, 3) uint8 RGB to keypoints, their stddev and visibility, and a score."""
        image = crops.to(self.backbone.dtype).permute(0, 3, 1, 2)
        features = BackboneFeatures(*self.backbone.extract_features(image))
        heavy_heatmaps = None
        if self.heavy_backbone is not None:
            (heavy_heatmaps,) = self.heavy_backbone.extract_features(image)
        yuv, fourier = self.channels(image)
        output = self.compute_outputs(features, yuv, fourier, edges, heavy_heatmaps)
        stddevs = output.log_errors.exp() * 2**0.5  # of a Laplace distribution
        return output.pixels, stddevs, output.visibility.sigmoid(), output.confidence.sigmoid()


def _sample_bilinear(features: Tensor, pixels: Tensor) -> Tensor:
    """Sample (B, C, 32, 32) `features` at crop `pixels`; unlike `grid_sample`, channels-last."""
    centers = compute_cell_centers(pixels.device, HEATMAP_SIZE // 2)
    distances = (centers - pixels[..., None]).abs() * (HEATMAP_SIZE / 2 / COLOR_CROP_SIZE)
    weights_x, weights_y = (1 - distances).clamp(min=0).unbind(2)
    weights = (weights_y[..., None] * weights_x[..., None, :]).flatten(2)
    return weights @ features.permute(0, 2, 3, 1).flatten(1, 2)


def _compute_bounds_penalty(edges: Tensor) -> Tensor:
    """Return (B, 1, 64, 64) logits that suppress a neighbor's joints outside `edges`."""
    centers = compute_cell_centers(edges.device)
    normal_x, normal_y, offset = edges[..., None, None].unbind(2)
    distances = normal_x * centers + (normal_y * centers[:, None] + offset)
    return (_BOUNDS_PENALTY * distances.amin(dim=1, keepdim=True)).clamp(-_MAX_BOUNDS_PENALTY, 0)
