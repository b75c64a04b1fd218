"""The people's boxes in a COCO annotation file, with track ids if it has them."""

from pathlib import Path
from typing import Any

from humannet_ros.datasets.depth_labels import LabeledBox
from humannet_ros.datasets.label_files import is_person_class, parse_flag, parse_id, parse_numbers
from humannet_ros.datasets.label_set import COCO, LabelSet


def parse_coco_boxes(content: dict[str, Any], path: Path) -> LabelSet:
    """Parse the `content` of the file `path`. Call it within `open_label_file`."""
    frames: dict[str, list[LabeledBox]] = {}
    names_by_id, sizes = {}, {}
    for image in content["images"]:
        name, image_id = image["file_name"], str(image["id"])
        if not isinstance(name, str):
            raise ValueError(f"file_name of image {image_id:.40} must be a string")
        if name in frames or image_id in names_by_id:
            raise ValueError(f"the file_name {name!r:.80} or id {image_id:.40} is in two images")
        frames[name], names_by_id[image_id] = [], name
        if image.get("width") and image.get("height"):
            size = parse_numbers([image["width"], image["height"]], (2,), f"the size of {name}")
            sizes[name] = round(size[0]), round(size[1])

    categories = {str(each["id"]): str(each["name"]) for each in content.get("categories") or ()}
    other_names = set()
    for annotation in content["annotations"]:
        name = _resolve_reference(annotation, "image_id", names_by_id)
        category = (
            _resolve_reference(annotation, "category_id", categories) if categories else "person"
        )
        if is_person_class(category):
            frames[name].append(_parse_annotation(annotation, name))
        else:
            other_names.add(category)
    category_list = ", ".join(map(repr, sorted(other_names)[:10])) + (
        ", ..." if len(other_names) > 10 else ""
    )
    if other_names and not any(map(is_person_class, categories.values())):
        raise ValueError(
            f"no category is named person; if one of {category_list:.200} means people, rename it"
        )
    notes = (f"Labels of the categories {category_list} are not people.",) if other_names else ()
    return LabelSet(path, COCO, frames, sizes, notes=notes)


def _resolve_reference(annotation: dict[str, Any], key: str, names_by_id: dict[str, str]) -> str:
    if (reference := str(annotation[key])) not in names_by_id:
        raise ValueError(f"an annotation has the {key} {reference:.40}, which is not defined")
    return names_by_id[reference]


def _parse_annotation(annotation: dict[str, Any], name: str) -> LabeledBox:
    left, top, width, height = parse_numbers(annotation["bbox"], (4,), f"a bbox of {name}").tolist()
    flags = [
        parse_flag(annotation.get(key) or 0, f"{key} of {name}") for key in ("iscrowd", "ignore")
    ]
    attributes = annotation.get("attributes")  # CVAT's location for the track id
    fields = attributes | annotation if isinstance(attributes, dict) else annotation
    person_id = parse_id(fields.get("track_id"), f"a track_id of {name}")
    return LabeledBox([left, top, left + width, top + height], ignore=any(flags), id=person_id)
