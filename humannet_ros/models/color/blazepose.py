"""The pretrained backbone: Google's BlazePose landmark network, loaded from its TFLite file."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tflite
import torch
from torch import Tensor, nn
from torch.nn import functional

from humannet_ros.models.shapes import COLOR_CROP_SIZE

FULL_OUTPUTS = (298, 279, 226, 251, 269, 336, 340)
"""TFLite tensor indices of the `BackboneFeatures` fields in the pinned BlazePose Full file."""
HEAVY_OUTPUTS = (641,)
"""TFLite tensor index of the heatmaps in the pinned BlazePose Heavy file."""
_INPUT_INDEX = 0
_LANDMARK_COUNT = 39
_NOSE_AND_LIMBS = [0, 11, 13, 15, 23, 25, 27, 12, 14, 16, 24, 26, 28]
_OPTION_TYPES = {
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "ADD": tflite.AddOptions,
}


class BackboneFeatures(NamedTuple):
    """The backbone's outputs for (B, 3, 256, 256) crops."""

    heatmaps: Tensor  # (B, 13, 64, 64) logits of the nose and the limb joints
    fine: Tensor  # (B, 48, 64, 64)
    middle: Tensor  # (B, 32, 32, 32)
    coarse: Tensor  # (B, 88, 16, 16)
    coarsest: Tensor  # (B, 144, 8, 8)
    landmarks: Tensor  # (B, 13, 5) BlazePose's regression: x, y, z, visibility, presence
    presence: Tensor  # (B, 1) logit that the crop shows a person


class _TfliteOperator(nn.Module):
    """One TFLite operator. Its pretrained weights are excluded from `state_dict`."""

    weight: Tensor
    bias: Tensor

    def __init__(self, opcode: str, operator: Any, constants: dict[int, np.ndarray]) -> None:
        super().__init__()
        inputs = operator.InputsAsNumpy().tolist()
        self.opcode, self.output = opcode, operator.Outputs(0)
        self.inputs = [index for index in inputs if index not in constants]
        self.has_relu6 = False
        if opcode in _OPTION_TYPES:
            options, table = _OPTION_TYPES[opcode](), operator.BuiltinOptions()
            options.Init(table.Bytes, table.Pos)
            activation = options.FusedActivationFunction()
            self.has_relu6 = activation == tflite.ActivationFunctionType.RELU6
        if opcode == "PAD":
            self.padding = constants[inputs[1]][[2, 1]].ravel().tolist()
        if "CONV" in opcode:
            axes = (0, 3, 1, 2) if opcode == "CONV_2D" else (3, 0, 1, 2)
            weight, bias = (torch.tensor(constants[index]).float() for index in inputs[1:])
            self.register_buffer("weight", weight.permute(axes).contiguous(), persistent=False)
            self.register_buffer("bias", bias, persistent=False)
            self.stride, self.groups = options.StrideH(), 1 if opcode == "CONV_2D" else len(bias)
            self.has_same_padding = options.Padding() == tflite.Padding.SAME

    def forward(self, x: Tensor, addend: Tensor | None = None) -> Tensor:
        if addend is not None:
            x = x + addend
        elif self.opcode == "PAD":
            x = functional.pad(x, self.padding)
        elif self.opcode == "MAX_POOL_2D":
            x = functional.max_pool2d(x, 2)
        elif self.opcode == "RESIZE_BILINEAR":
            x = functional.interpolate(x, scale_factor=2.0, mode="bilinear")
        else:
            kernel_size = int(self.weight.shape[2])  # a tensor while tracing
            padding = kernel_size // 2 * self.has_same_padding
            if padding and self.stride == 2:  # TensorFlow then pads only the right and bottom
                x, padding = functional.pad(x, (0, 1, 0, 1)), 0
            x = functional.conv2d(x, self.weight, self.bias, self.stride, padding, 1, self.groups)
        return functional.relu6(x, inplace=True) if self.has_relu6 else x


def _read_operators(path: Path) -> list[_TfliteOperator]:
    """Read the operators of the TFLite file at `path`, in execution order."""
    model = tflite.Model.GetRootAs(path.read_bytes())
    graph, constants, operators = model.Subgraphs(0), {}, []
    for index in range(graph.TensorsLength()):
        tensor = graph.Tensors(index)
        if (buffer := model.Buffers(tensor.Buffer())).DataLength():
            dtype = np.int32 if tensor.Type() == tflite.TensorType.INT32 else np.float16
            constants[index] = buffer.DataAsNumpy().view(dtype).reshape(tensor.ShapeAsNumpy())
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        opcode = tflite.opcode2name(model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        if opcode == "DEQUANTIZE":
            constants[operator.Outputs(0)] = constants[operator.Inputs(0)]
        else:
            operators.append(_TfliteOperator(opcode, operator, constants))
    return operators


class BlazePoseBackbone(nn.Module):
    """The frozen BlazePose layers on which the tensors `output_indices` depend."""

    def __init__(self, path: Path, output_indices: tuple[int, ...] = FULL_OUTPUTS) -> None:
        super().__init__()
        layers = _read_operators(path)
        stem = next(layer for layer in layers if layer.opcode == "CONV_2D")
        stem.weight /= 255  # accept values in [0, 255], which bfloat16 represents exactly
        required = set(output_indices)
        for layer in reversed(layers):
            if layer.output in (output_indices[0], *output_indices[-2:-1]):  # heatmaps, landmarks
                layer.weight, layer.bias = (
                    values.unflatten(0, (_LANDMARK_COUNT, -1))[_NOSE_AND_LIMBS].flatten(0, 1)
                    for values in (layer.weight, layer.bias)
                )
            if layer.output in required:
                required.update(layer.inputs)
        self.layers: Any = nn.ModuleList(layer for layer in layers if layer.output in required)
        self._output_indices, self.dtype = output_indices, torch.float32

    @staticmethod
    def create_example_inputs() -> tuple[Tensor]:
        """Return a placeholder input for one crop."""
        return (torch.ones(1, 3, COLOR_CROP_SIZE, COLOR_CROP_SIZE),)

    def freeze_as(self, dtype: torch.dtype) -> None:
        """Cast all layers to `dtype`."""
        self.dtype = dtype
        self.to(dtype)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return the outputs of `extract_features` in float32."""
        return tuple(tensor.float() for tensor in self.extract_features(image.to(self.dtype)))

    def extract_features(self, image: Tensor) -> tuple[Tensor, ...]:
        """Map RGB in [0, 255] of type `self.dtype` to the fields of `BackboneFeatures`."""
        tensors = {_INPUT_INDEX: image}
        for layer in self.layers:
            tensors[layer.output] = layer(*(tensors[index] for index in layer.inputs))
        heatmaps, *others = (tensors[index] for index in self._output_indices)
        # Shift by half a cell: BlazePose samples at cell corners, the decoder at cell centers.
        heatmaps = functional.pad(heatmaps.float(), (0, 1, 0, 1), mode="replicate")
        heatmaps = functional.avg_pool2d(heatmaps, 2, 1)
        if others:
            others[-2:] = others[-2].view(-1, len(_NOSE_AND_LIMBS), 5), others[-1].flatten(1)
        return heatmaps, *others
