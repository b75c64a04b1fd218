"""The protocols by name. Each imports its code only when it runs, to keep `--help` fast."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from humannet_ros.config import Config
from humannet_ros.datasets.presets import PAPER_SCENE_COUNT, SEQUENCE_PRESETS
from humannet_ros.evaluation.defaults import RANGE_ERROR_PERSON_COUNT, SYNTHETIC_SCENE_COUNT
from humannet_ros.evaluation.fault_log import FaultLog
from humannet_ros.evaluation.metrics import Metrics
from humannet_ros.extras import import_extra

if TYPE_CHECKING:
    from humannet_ros.evaluation.protocols.depth import DepthEvaluation
    from humannet_ros.evaluation.protocols.sequences import SequenceEvaluation
    from humannet_ros.evaluation.protocols.simulated import SimulatedEvaluation
    from humannet_ros.pipeline.pipeline import Pipeline


@dataclass(frozen=True, kw_only=True)
class EvaluationContext:
    """The resources and settings of one protocol run.

    Attributes:
        data_directory: The data directory.
        get_config: Returns the user's settings for a mode, after downloading the models it needs.
        get_pipeline: Returns the pipeline for a mode; protocols share it.
        progress: Wraps an iterable and takes a `description`, like `rich.progress.track`.
        faults: Receives the input faults.
        scene_count: Number of simulated scenes; None selects the protocol's default.
        emd_count: Number of people with an exact EMD.
        repeats: Factor on the number of sequences.
        driving_minutes: Duration of `driving` and of `ghosts`.
    """

    data_directory: Path
    get_config: Callable[[str], Config]
    get_pipeline: Callable[[str], "Pipeline"]
    progress: Callable[..., Iterable[Any]]
    faults: FaultLog
    scene_count: int | None
    emd_count: int
    repeats: int
    driving_minutes: float


def check_protocol_extras(names: Collection[str], emd_count: int) -> None:
    """Raise `MissingExtraError` if one of the protocols `names` would fail on an import."""
    if simulated := [name for name in names if name in _SIMULATED_PROTOCOLS]:
        import_extra("pybvh", f"the protocol {simulated[0]}")
    if "walks" in names or "rig" in names:
        from humannet_ros.evaluation.metrics.identity import import_motrics

        import_motrics()
    if "paper" in names and emd_count:
        from humannet_ros.evaluation.metrics.surfaces import check_emd_extras

        check_emd_extras()


def _create_depth(context: EvaluationContext) -> "DepthEvaluation":
    from humannet_ros.evaluation.protocols.depth import DepthEvaluation

    return DepthEvaluation(
        context.data_directory,
        context.get_pipeline("depth").perceive_frame,
        context.scene_count or SYNTHETIC_SCENE_COUNT,
        context.progress,
        context.faults,
    )


def _create_sequences(context: EvaluationContext) -> "SequenceEvaluation":
    from humannet_ros.evaluation.protocols.sequences import SequenceEvaluation

    return SequenceEvaluation(
        context.data_directory,
        context.get_pipeline("depth"),
        context.repeats,
        context.driving_minutes,
        context.progress,
        context.faults,
    )


def _create_simulated(context: EvaluationContext) -> "SimulatedEvaluation":
    from humannet_ros.evaluation.protocols.simulated import SimulatedEvaluation

    pipeline = context.get_pipeline("depth")
    return SimulatedEvaluation(context.data_directory, pipeline, context.progress, context.faults)


def _run_groups(context: EvaluationContext) -> Metrics:
    return _create_simulated(context).evaluate_groups(context.scene_count or SYNTHETIC_SCENE_COUNT)


def _run_paper(context: EvaluationContext) -> Metrics:
    scene_count = context.scene_count or PAPER_SCENE_COUNT
    return _create_simulated(context).evaluate_paper(scene_count, context.emd_count)


def _run_rgbd(context: EvaluationContext) -> Metrics:
    from humannet_ros.evaluation.protocols.rgbd import RgbdEvaluation

    pipeline = context.get_pipeline("rgbd")
    evaluation = RgbdEvaluation(context.data_directory, pipeline, context.progress, context.faults)
    return evaluation.evaluate_rgbd()


def _run_photos(context: EvaluationContext) -> Metrics:
    from humannet_ros.evaluation.protocols.photos import score_photos

    config = context.get_config("color")
    return asdict(score_photos(context.data_directory, config, context.progress, context.faults))


def _run_lifting(context: EvaluationContext, *, ablations: bool) -> Metrics:
    from humannet_ros.evaluation.protocols.lifting import evaluate_lifting

    config, count = context.get_config("auto"), context.scene_count or SYNTHETIC_SCENE_COUNT
    return evaluate_lifting(context.data_directory, config, count=count, ablations=ablations)


def _run_range_error(context: EvaluationContext) -> Metrics:
    from humannet_ros.evaluation.protocols.range_error import evaluate_range_error

    config, count = context.get_config("auto"), context.scene_count or RANGE_ERROR_PERSON_COUNT
    return evaluate_range_error(context.data_directory, config, count=count)


def _run_returns(context: EvaluationContext) -> Metrics:
    from humannet_ros.evaluation.protocols.identity_returns import evaluate_returns

    pipeline = context.get_pipeline("rgbd")
    return evaluate_returns(context.data_directory, pipeline, context.progress, context.faults)


def _run_pets(context: EvaluationContext) -> Metrics:
    from humannet_ros.evaluation.protocols.identity_pets import evaluate_pets

    pipeline = context.get_pipeline("color")
    return evaluate_pets(context.data_directory, pipeline, context.progress, context.faults)


PROTOCOLS: dict[str, Callable[[EvaluationContext], Metrics]] = {
    "joints": lambda context: _create_depth(context).evaluate_joints(),
    "people": lambda context: _create_depth(context).evaluate_people(),
    "five": lambda context: _create_depth(context).evaluate_five(),
    "empty": lambda context: _create_depth(context).evaluate_empty(),
    "synthetic": lambda context: _create_depth(context).evaluate_synthetic(),
    "groups": _run_groups,
    "paper": _run_paper,
    "rgbd": _run_rgbd,
    "photos": _run_photos,
    "lifting": partial(_run_lifting, ablations=False),
    "lifting-ablations": partial(_run_lifting, ablations=True),
    "placing": _run_range_error,
    "walks": lambda context: _create_sequences(context).evaluate_walks(),
    "turning": lambda context: _create_sequences(context).evaluate_turning(),
    "entering": lambda context: _create_sequences(context).evaluate_entering(),
    "approach": lambda context: _create_sequences(context).evaluate_approach(),
    "driving": lambda context: _create_sequences(context).evaluate_driving(),
    "ghosts": lambda context: _create_sequences(context).evaluate_ghosts(),
    "falls": lambda context: _create_sequences(context).evaluate_falls(),
    "rig": lambda context: _create_sequences(context).evaluate_rig(),
    "opposite": lambda context: _create_sequences(context).evaluate_opposite(),
    "two": lambda context: _create_sequences(context).evaluate_two(),
    "returns": _run_returns,
    "pets": _run_pets,
}
"""The functions that run the protocols. `tabulate_protocol` can display any of their results."""
DEFAULT_PROTOCOLS = tuple(PROTOCOLS)[:5]
_SIMULATED_PROTOCOLS = {  # these read BVH clips
    *("synthetic", "groups", "paper", "lifting", "lifting-ablations", "placing", "ghosts"),
    *SEQUENCE_PRESETS,
}
