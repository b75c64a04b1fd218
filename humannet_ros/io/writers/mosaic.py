"""Draws the latest frame of each camera, annotated, as one image."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from humannet_ros.io.calibration.camera_file import resize_camera
from humannet_ros.io.camera_monitor import CameraMonitor
from humannet_ros.structures.event import Event
from humannet_ros.structures.frame import Frame
from humannet_ros.structures.perception import Perception
from humannet_ros.structures.person import transform_people
from humannet_ros.visualization.overlay import draw_fault, draw_people
from humannet_ros.visualization.recent_events import RecentEvents

_MAX_COLOR_SIDE = 1920  # pixels
_TILE_SIZE, _TITLE_HEIGHT = (640, 480), 24  # pixels
_MAX_SINGLE_ROW_COUNT = 3


@dataclass(eq=False)
class _Tile:
    """A camera's latest result.

    Attributes:
        background: The frame to draw on.
        color_age: The number of frames by which `background` is older than `perception`.
        image: The drawing, cached until the next frame.
    """

    background: Frame
    perception: Perception
    color_age: int = 0
    image: np.ndarray | None = None


class Mosaic:
    """A grid with one titled tile per camera. A single camera keeps its size and has no title.

    Args:
        camera_rates: The mean frames per second of each camera, by name, in the tiles' order.
        color_hold_count: For this many frames, a camera's last color image replaces a missing one.
    """

    def __init__(self, camera_rates: Mapping[str, float], color_hold_count: int = 0) -> None:
        self._monitor = CameraMonitor(camera_rates)
        self._names, self._color_hold_count = list(camera_rates), color_hold_count
        self._tiles: dict[str, _Tile] = {}
        self._recent_events = RecentEvents()
        self._events: list[Event] = []

    def add_result(self, frame: Frame, perception: Perception) -> None:
        """Replace the tile of the frame's camera. Nothing is drawn until `draw_image`."""
        self._monitor.add_frame(frame)
        stamp = self._monitor.time  # the cameras' own stamps may be on different clocks
        events = [Event(e.type, e.person_id, stamp, e.position) for e in perception.events]
        self._events = self._recent_events.update(events, stamp)
        tile, previous = _Tile(frame, perception), self._tiles.get(frame.camera_name)
        lacks_color = frame.color is None and frame.depth is not None
        if lacks_color and previous and previous.background.color is not None:
            age = previous.color_age + 1
            tile = (
                _Tile(previous.background, perception, age)
                if age <= self._color_hold_count
                else tile
            )
        self._tiles[frame.camera_name] = tile

    def count_detections(self) -> tuple[int, int]:
        """Return the number of tiles that show a frame, and of the people in all of them."""
        tiles = self._get_current_tiles().values()
        return len(tiles), sum(len(tile.perception.people) for tile in tiles)

    def draw_image(self) -> np.ndarray:
        """Return (H, W, 3) BGR uint8."""
        tiles, count = self._get_current_tiles(), len(self._names)
        if count == 1:
            (tile,) = tiles.values()
            return draw_frame(tile.background, tile.perception, self._events)
        column_count = count if count <= _MAX_SINGLE_ROW_COUNT else math.ceil(math.sqrt(count))
        width, height = _TILE_SIZE[0], _TILE_SIZE[1] + _TITLE_HEIGHT
        shape = (math.ceil(count / column_count) * height, column_count * width, 3)
        image = np.zeros(shape, np.uint8)
        visible_ids = {person.id for tile in tiles.values() for person in tile.perception.people}
        for index, name in enumerate(self._names):
            y, x = np.multiply(divmod(index, column_count), (height, width))
            region = image[y : y + height, x : x + width]
            origin, font = (6, _TITLE_HEIGHT - 7), cv2.FONT_HERSHEY_SIMPLEX
            cv2.putText(region, name, origin, font, 0.55, (255, 255, 255), 1, cv2.LINE_AA)
            if name in tiles:
                region[_TITLE_HEIGHT:] = self._draw_tile(tiles[name], visible_ids)
            else:
                draw_fault(region[_TITLE_HEIGHT:], "no images")
        return image

    def _get_current_tiles(self) -> dict[str, _Tile]:
        stalled_names = self._monitor.list_stalled_cameras()
        return {name: tile for name, tile in self._tiles.items() if name not in stalled_names}

    def _draw_tile(self, tile: _Tile, visible_ids: set[int]) -> np.ndarray:
        """Draw a tile, without the events of people whom only other tiles show."""
        if tile.image is None:
            other_ids = visible_ids - {person.id for person in tile.perception.people}
            events = [event for event in self._events if event.person_id not in other_ids]
            picture = draw_frame(tile.background, tile.perception, events)
            tile.image = letterbox_image(picture, _TILE_SIZE)
        return tile.image


def draw_frame(frame: Frame, perception: Perception, events: list[Event]) -> np.ndarray:
    """Draw people, events and any fault on a frame's color, or else depth, as (H, W, 3) BGR."""
    people, camera = perception.people, frame.camera or perception.camera
    if (image := frame.color) is not None:
        if frame.color_from_camera is not None:
            people = transform_people(people, frame.color_from_camera)
        if (scale := _MAX_COLOR_SIDE / max(image.shape)) < 1:
            image = _scale_image(image, scale)
        picture = draw_people(
            image, resize_camera(frame.color_camera or camera, image), people, events
        )
    elif frame.depth is not None:
        picture = draw_people(frame.get_depth_meters(), camera, people, events)
    else:  # a disabled camera
        picture = np.zeros((*_TILE_SIZE[::-1], 3), np.uint8)
    if perception.fault:
        draw_fault(picture, perception.fault)
    return picture


def letterbox_image(picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Scale `picture` to fit into `size` (width, height), and pad it with black."""
    picture = _scale_image(picture, min(size[0] / picture.shape[1], size[1] / picture.shape[0]))
    x, y = size[0] - picture.shape[1], size[1] - picture.shape[0]
    return cv2.copyMakeBorder(picture, y // 2, y - y // 2, x // 2, x - x // 2, cv2.BORDER_CONSTANT)


def _scale_image(image: np.ndarray, scale: float) -> np.ndarray:
    """Resize both sides by `scale`, to at least one pixel."""
    height, width = (max(round(side * scale), 1) for side in image.shape[:2])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
