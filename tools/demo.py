"""Replay a recording through the installed node over DDS, and save an image of its outputs."""

import argparse
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, PointCloud2

from graph import Graph
from humannet_ros import Camera
from humannet_ros.geometry.skeleton import PARTS
from humannet_ros.msg import PersonArray

OUTPUT_TYPES = {"people": PersonArray, "bodies": PointCloud2, "debug_image": Image}
BACKGROUND_COLOR, GRID_COLOR, TEXT_COLOR = (40, 34, 32), (78, 70, 66), (235, 235, 235)
REPLAY_SPEED = 0.25  # slow enough for a modest machine to draw every frame
VIEW_YAW, VIEW_PITCH = 35, 18  # degrees from the camera's direction
GRID_OFFSETS = np.arange(-2.0, 2.1, 0.5)  # meters from the center of the group


def replay_recording(recording: Path) -> list[dict[str, Any]]:
    """Return the messages by topic name, for each frame of which all outputs arrived."""
    with Graph() as graph:
        received = {
            name: graph.record_topic(message_type, f"humannet/{name}")
            for name, message_type in OUTPUT_TYPES.items()
        }
        graph.start_node_on_replay(fixed_frame="")  # keeps the boxes in the frame of the bodies
        player = graph.start_node("replay", path=recording.resolve(), speed=REPLAY_SPEED)
        graph.spin_until(lambda: player.process.poll() == 0 and received["debug_image"])
    frames: dict[tuple[int, int], dict[str, Any]] = {}
    for name, messages in received.items():
        for message in messages:
            stamp = message.header.stamp
            frames.setdefault((stamp.sec, stamp.nanosec), {})[name] = message
    return [frame for frame in frames.values() if len(frame) == len(OUTPUT_TYPES)]


def draw_side_view(bodies: PointCloud2, people: PersonArray, width: int, height: int) -> np.ndarray:
    """Draw the completed bodies from another viewpoint than the camera's, colored by part."""
    rows = np.frombuffer(bodies.data, "<f4").reshape(bodies.width, -1)
    q = people.people[0].box_center.orientation
    up = Rotation.from_quat([q.x, q.y, q.z, q.w]).apply((0, 0, 1))
    forward = np.cross(up, (1, 0, 0))
    forward /= np.linalg.norm(forward)
    points = rows[:, :3] @ np.column_stack([np.cross(forward, up), -up, forward])  # leveled
    points -= (points.min(axis=0) + points.max(axis=0)) / 2

    rotation = Rotation.from_euler("yx", (VIEW_YAW, VIEW_PITCH), degrees=True)
    translation = (0, 0, 3 * np.linalg.norm(points, axis=1).max())
    view_points = rotation.apply(points) + translation
    max_slopes = np.abs(view_points[:, :2] / view_points[:, 2:]).max(axis=0)
    focal_length = 0.44 * min((width, height) / max_slopes)
    camera = Camera(width, height, focal_length, focal_length, width / 2, height / 2)

    image = np.full((height, width, 3), BACKGROUND_COLOR, np.uint8)
    floor_y, extent = points[:, 1].max(), GRID_OFFSETS[-1]
    for offset in GRID_OFFSETS:
        line = np.array([(offset, floor_y, -extent), (offset, floor_y, extent)])
        for endpoints in (line, line[:, ::-1]):
            start, end = (
                camera.project(rotation.apply(endpoints) + translation).astype(int).tolist()
            )
            cv2.line(image, start, end, GRID_COLOR, 1, cv2.LINE_AA)
    part_levels = np.linspace(30, 230, len(PARTS)).astype(np.uint8)[:, None]
    colors = cv2.applyColorMap(part_levels, cv2.COLORMAP_TURBO)[rows[:, 4].astype(int), 0].tolist()
    pixels = camera.project(view_points).astype(int).tolist()
    for index in np.argsort(-view_points[:, 2]):
        cv2.circle(image, pixels[index], 1, colors[index], cv2.FILLED, cv2.LINE_AA)
    return image


def add_caption(image: np.ndarray, text: str) -> np.ndarray:
    """Return `image` with one line of text below it."""
    image = cv2.copyMakeBorder(image, 0, 30, 0, 0, cv2.BORDER_CONSTANT, value=BACKGROUND_COLOR)
    origin, font = (10, len(image) - 10), cv2.FONT_HERSHEY_SIMPLEX
    return cv2.putText(image, text, origin, font, 0.5, TEXT_COLOR, 1, cv2.LINE_AA)


def main() -> None:
    """Save the middle frame of those that contain people."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("output_image", type=Path)
    options = parser.parse_args()
    print(f"Replaying {options.recording}; the first start also compiles the networks.", flush=True)
    frames = [frame for frame in replay_recording(options.recording) if frame["people"].people]
    if not frames:
        raise SystemExit(f"The node found nobody in {options.recording}.")
    frame = frames[len(frames) // 2]
    image, people = frame["debug_image"], frame["people"]
    front_view = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
    side_view = draw_side_view(frame["bodies"], people, image.width, image.height)
    panels = [
        add_caption(front_view, "~/debug_image: the depth image, with boxes and skeletons"),
        add_caption(side_view, "~/bodies: the completed bodies, from another side"),
    ]
    output_path = options.output_image
    output_path.write_bytes(cv2.imencode(output_path.suffix, np.hstack(panels))[1])
    print(f"People in {len(frames)} frames; {len(people.people)} are shown in {output_path}")


if __name__ == "__main__":
    main()
