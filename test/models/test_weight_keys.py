"""Migration of the weight keys of formats 1 and 2."""

import subprocess
import sys

import pytest
from safetensors.numpy import load_file

from humannet_ros.inference.networks import create_network
from humannet_ros.inference.registry import TRAINED_NETWORKS
from humannet_ros.inference.weights import ASSETS_DIRECTORY, get_weights_path
from humannet_ros.models.weight_keys import migrate_keys


@pytest.mark.parametrize("name", TRAINED_NETWORKS)
def test_bundled_keys_migrate_to_the_state_dict_and_current_keys_are_unchanged(name, request):
    if name == "parts":
        request.getfixturevalue("color_models")
    migrated = migrate_keys(name, load_file(get_weights_path(ASSETS_DIRECTORY, name)))
    state = create_network(name).state_dict()
    assert {key: array.shape for key, array in migrated.items()} == {
        key: tuple(tensor.shape) for key, tensor in state.items()
    }
    assert list(migrate_keys(name, state)) == list(state)


def test_only_whole_attribute_names_are_renamed_and_order_is_kept():
    old_keys = ["trust", "spatial.trust", "decoder.heat_of_parts.weight", "decoder.heat.weight"]
    assert list(migrate_keys("parts", dict.fromkeys(old_keys))) == [
        "backbone_gains",
        "mrf.unary_weights",
        "decoder.part_heatmap_head.weight",
        "decoder.heatmap_head.weight",
    ]


def test_estimators_do_not_import_torch():
    modules = ("depth.estimator", "depth.paper.estimator", "color.estimator", "fusion.depth_match")
    imports = ", ".join(f"humannet_ros.{module}" for module in modules)
    script = f"import sys, {imports}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
