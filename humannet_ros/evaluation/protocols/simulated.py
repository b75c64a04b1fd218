"""The protocols that compute a report's accuracy metrics on simulated scenes, in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.evaluation.metrics.accuracy import AccuracyMetrics, MetricBudget
from humannet_ros.evaluation.protocols.validation_sets import (
    VALIDATION_SEED,
    ProgressDisplay,
    hide_progress,
)
from humannet_ros.pipeline.pipeline import Pipeline
from humannet_ros.synthetic.bodies.motion import MOTION_ARCHIVE
from humannet_ros.synthetic.dataset_spec import DatasetSpec, LabeledFrame, label_scene
from humannet_ros.synthetic.simulator import Simulator


@dataclass(frozen=True)
class SimulatedEvaluation:
    """Runs a pipeline on the validation split. Each `evaluate_` method is one protocol.

    Attributes:
        data_directory: Contains `motion.tar.xz`.
        pipeline: Receives independent frames, with only depth and intrinsics.
        progress: Wraps each protocol's scenes.
        faults: Receives the input faults.
    """

    data_directory: Path
    pipeline: Pipeline
    progress: ProgressDisplay = hide_progress
    faults: FaultLog = field(default_factory=FaultLog)

    def evaluate_paper(self, scene_count: int, emd_count: int) -> Metrics:
        """Return box IoU, Chamfer distance and exact EMD on the HumanNet paper's turntable."""
        spec = DatasetSpec("paper", VALIDATION_SEED, motion=self.data_directory / MOTION_ARCHIVE)
        budget = MetricBudget(scene_count, emd_count)
        return self._score_scenes("paper", spec.generate_scene, budget)

    def evaluate_groups(self, scene_count: int) -> Metrics:
        """Return recall and joint error by group, on the scenes of the `synthetic` protocol."""
        simulator = Simulator.load(self.data_directory, split="validation")

        def generate_scene(index: int) -> LabeledFrame:
            scene = simulator.sample_scene((VALIDATION_SEED, index))
            return label_scene(index, scene, simulator.bank)

        budget = MetricBudget(scene_count, surface_stride=0)
        return self._score_scenes("groups", generate_scene, budget)

    def _score_scenes(
        self, name: str, generate_scene: Callable[[int], LabeledFrame], budget: MetricBudget
    ) -> Metrics:
        metrics = AccuracyMetrics(self.pipeline.config.architecture, budget)
        for index in self.progress(range(budget.frame_count), description=name):
            frame, ground_truth = generate_scene(index)
            perception = self.pipeline.perceive(frame.depth, frame.camera)
            self.faults.record(perception, f"{name}/{index}")
            metrics.add(perception.people, ground_truth)
        return metrics.summarize()
