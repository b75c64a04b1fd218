"""DETR with a ResNet-50 backbone (Carion et al., 2020), built from its Hugging Face weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_LAYER_COUNT, _HEAD_COUNT, _WIDTH = 6, 8, 256
_PERSON_CLASS = 1  # COCO category id
_BACKBONE_PREFIX = "model.backbone.conv_encoder.model."
_IMAGE_MEAN, _IMAGE_STDDEV = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class _LayerFactory:
    """Builds layers from a weights file whose keys follow the `transformers` library."""

    def __init__(self, path: Path) -> None:
        self.tensors = load_file(path)

    def load_parameters(self, layer: nn.Module, name: str) -> nn.Module:
        state = {key: self.tensors[f"{name}.{key}"] for key in ("weight", "bias")}
        layer.load_state_dict(state, assign=True)
        return layer

    def create_linear(self, name: str) -> nn.Module:
        out_features, in_features = self.tensors[f"{name}.weight"].shape
        return self.load_parameters(nn.Linear(in_features, out_features, device="meta"), name)

    def create_layer_norm(self, name: str) -> nn.Module:
        return self.load_parameters(nn.LayerNorm(_WIDTH), name)

    def create_conv(self, name: str, norm_name: str, stride: int = 1) -> nn.Module:
        """Return the convolution `name` with the batch norm `norm_name` folded in."""
        weight = self.tensors[f"{name}.weight"]
        mean, variance, gain, bias = (
            self.tensors[f"{norm_name}.{key}"]
            for key in ("running_mean", "running_var", "weight", "bias")
        )
        out_channels, in_channels, size, _ = weight.shape
        layer = nn.Conv2d(in_channels, out_channels, size, stride, size // 2, device="meta")
        layer.weight, layer.bias = nn.utils.fuse_conv_bn_weights(
            weight, None, mean, variance, 1e-5, gain, bias
        )
        return layer


class _Bottleneck(nn.Module):
    def __init__(self, factory: _LayerFactory, name: str, stride: int, *, is_first: bool) -> None:
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (
            factory.create_conv(f"{name}.conv{i}", f"{name}.bn{i}", stride if i == 2 else 1)
            for i in (1, 2, 3)
        )
        shortcut = f"{name}.downsample.0", f"{name}.downsample.1", stride
        self.shortcut = factory.create_conv(*shortcut) if is_first else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return (self.conv3(self.conv2(self.conv1(x).relu()).relu()) + self.shortcut(x)).relu()


class _Attention(nn.Module):
    def __init__(self, factory: _LayerFactory, name: str) -> None:
        super().__init__()
        self.query, self.key, self.value, self.output = (
            factory.create_linear(f"{name}.{role}_proj") for role in ("q", "k", "v", "out")
        )
        self.norm = factory.create_layer_norm(f"{name}_layer_norm")

    def forward(
        self, x: Tensor, positions: Tensor, memory: Tensor, memory_positions: Tensor
    ) -> Tensor:
        query, key = self.query(x + positions), self.key(memory + memory_positions)
        heads = [
            tokens.unflatten(2, (_HEAD_COUNT, _WIDTH // _HEAD_COUNT)).transpose(1, 2)
            for tokens in (query, key, self.value(memory))
        ]
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return self.norm(x + self.output(attended))


class _TransformerLayer(nn.Module):
    """An encoder layer, or a decoder layer, which adds cross-attention to the encoder output."""

    def __init__(self, factory: _LayerFactory, name: str) -> None:
        super().__init__()
        self.self_attention = _Attention(factory, f"{name}.self_attn")
        if "decoder" in name:
            self.cross_attention = _Attention(factory, f"{name}.encoder_attn")
        self.linear1 = factory.create_linear(f"{name}.fc1")
        self.linear2 = factory.create_linear(f"{name}.fc2")
        self.norm = factory.create_layer_norm(f"{name}.final_layer_norm")

    def forward(self, x: Tensor, positions: Tensor, *memory_and_positions: Tensor) -> Tensor:
        x = self.self_attention(x, positions, x, positions)
        if memory_and_positions:
            x = self.cross_attention(x, positions, *memory_and_positions)
        return self.norm(x + self.linear2(self.linear1(x).relu()))


def _encode_positions(features: Tensor) -> Tensor:
    """Return the (B, H * W, 256) sinusoidal position encoding of (B, C, H, W) `features`."""
    ones = torch.ones_like(features[:, 0], dtype=torch.float32)
    frequencies = 2 * torch.pi / 1e4 ** (torch.arange(64, device=features.device) / 64)
    coordinates = [ones.cumsum(axis) / ones.sum(axis, keepdim=True) for axis in (1, 2)]
    angles = torch.stack(coordinates, dim=3)[..., None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=5).flatten(3).flatten(1, 2)


class DetrDetector(nn.Module):
    """Detects person boxes in an image of any size."""

    queries: Tensor

    def __init__(self, path: Path) -> None:
        super().__init__()
        factory = _LayerFactory(path)
        stem = factory.create_conv(f"{_BACKBONE_PREFIX}conv1", f"{_BACKBONE_PREFIX}bn1", 2)
        self.backbone = nn.Sequential(stem, nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        for stage, block_count in enumerate(_BLOCKS_PER_STAGE, 1):
            for index in range(block_count):
                name = f"{_BACKBONE_PREFIX}layer{stage}.{index}"
                stride = 2 if stage > 1 and index == 0 else 1
                self.backbone.append(_Bottleneck(factory, name, stride, is_first=index == 0))
        projection = nn.Conv2d(2048, _WIDTH, 1)
        self.backbone.append(factory.load_parameters(projection, "model.input_projection"))
        self.encoder, self.decoder = (
            nn.ModuleList(
                _TransformerLayer(factory, f"model.{stack}.layers.{index}")
                for index in range(_LAYER_COUNT)
            )
            for stack in ("encoder", "decoder")
        )
        self.register_buffer("queries", factory.tensors["model.query_position_embeddings.weight"])
        self.norm = factory.create_layer_norm("model.decoder.layernorm")
        self.class_head = factory.create_linear("class_labels_classifier")
        fc1, fc2, fc3 = (factory.create_linear(f"bbox_predictor.layers.{i}") for i in range(3))
        self.box_head = nn.Sequential(fc1, nn.ReLU(), fc2, nn.ReLU(), fc3, nn.Sigmoid())
        self._dtype = torch.float32

    @staticmethod
    def create_example_inputs() -> tuple[Tensor]:
        """Return a small placeholder image."""
        return (torch.ones(1, 64, 96, 3, dtype=torch.uint8),)

    def freeze_as(self, dtype: torch.dtype) -> None:
        """Cast everything but the output heads to `dtype`."""
        self._dtype = dtype
        for module in (self.backbone, self.encoder, self.decoder):
            module.to(dtype)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, H, W, 3) uint8 RGB to 100 scores and 100 normalized (cx, cy, w, h) boxes."""
        mean, stddev = 255 * self.queries.new_tensor([_IMAGE_MEAN, _IMAGE_STDDEV])[..., None, None]
        image = (image.permute(0, 3, 1, 2).float() - mean) / stddev
        features = self.backbone(image.to(self._dtype))
        memory = features.flatten(2).transpose(1, 2)
        positions = _encode_positions(features).to(self._dtype)
        for layer in self.encoder:
            memory = layer(memory, positions)
        queries = self.queries.to(self._dtype)
        objects = torch.zeros_like(queries).expand(len(image), -1, -1)
        for layer in self.decoder:
            objects = layer(objects, queries, memory, positions)
        objects = self.norm(objects.float())
        return self.class_head(objects).softmax(dim=2)[..., _PERSON_CLASS], self.box_head(objects)
