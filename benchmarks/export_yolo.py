"""Export YOLO11n-pose's network at 640x480, with untrained weights, to the given ONNX path.

This runs in a separate process, because importing ultralytics limits OpenMP to one thread.
"""

import os
import sys
import tempfile
from pathlib import Path


def export_onnx(path: Path, working_directory: Path) -> None:
    """Build the model from its definition, and export it to `path` with ultralytics."""
    os.environ.update(
        YOLO_OFFLINE="1",  # no analytics, crash reports or update checks
        YOLO_AUTOINSTALL="0",
        YOLO_VERBOSE="0",
        YOLO_CONFIG_DIR=str(working_directory),
        ORT_DISABLE_TELEMETRY="1",
    )
    os.chdir(working_directory)  # the exporter writes to the working directory
    import torch
    from ultralytics import YOLO, settings
    from ultralytics.nn.tasks import PoseModel

    settings.update(sync=False)
    torch.manual_seed(0)
    model = YOLO("yolo11n-pose.yaml", task="pose")
    # The definition has 80 classes; the released model has one, and thus a smaller head.
    model.model, template = PoseModel(model.cfg, nc=1, verbose=False), model.model
    model.model.args, model.model.task = template.args, template.task
    # With default batch norm statistics the activations decay to denormals, which are slow.
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.model.train()(torch.rand(2, 3, 480, 640))
    path.write_bytes(Path(model.export(format="onnx", imgsz=(480, 640))).read_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        export_onnx(Path(sys.argv[1]).resolve(), Path(directory))
