"""The U-Net in int8."""

from copy import deepcopy

import pytest
import torch

from humannet_ros.depth.proposals import resample_to_grid
from humannet_ros.inference.networks import load_network
from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path
from humannet_ros.pipeline.devices import load_check_frame


@pytest.mark.parametrize("gain", [0.2, 1, 5])
def test_quantization_error_is_small_at_any_feature_scale(gain):
    network = load_network(get_weights_path(ASSETS_DIRECTORY, "clipping"), "clipping")
    depth, camera = load_check_frame()
    inputs = resample_to_grid(camera.convert_to_meters(depth), camera)
    backbone, images = network.backbone, []
    backbone.register_forward_pre_hook(lambda _, arguments: images.append(arguments[0]))
    with torch.no_grad():
        network(*(torch.tensor(array[None]) for array in inputs))
        backbone.context.bias *= gain
        for norm in (m for m in backbone.modules() if isinstance(m, torch.nn.BatchNorm2d)):
            norm.weight *= gain
            norm.bias *= gain
            if norm is not backbone.stem[1]:
                norm.running_mean *= gain
                norm.running_var *= gain**2
        quantized = deepcopy(backbone)
        quantized.quantize()
        expected, actual = backbone(images[0])[0], quantized(images[0])[0]
    assert 0.001 < (actual - expected).norm() / expected.norm() < 0.12
