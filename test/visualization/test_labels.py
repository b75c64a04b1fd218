"""Label positions, and the display of events."""

from itertools import combinations

import numpy as np

from humannet_ros.structures.event import Event
from humannet_ros.visualization.label_layout import Rectangle, find_free_rectangle
from humannet_ros.visualization.overlay import draw_people
from humannet_ros.visualization.recent_events import RecentEvents

WALL = np.full((240, 320), 4000, np.uint16)


def test_labels_with_one_anchor_fill_the_image_without_overlap():
    preferred, rectangles = Rectangle(70, 40, 60, 15), []
    while rectangle := find_free_rectangle(preferred, rectangles, (200, 100)):
        rectangles.append(rectangle)
    assert rectangles[:2] == [preferred, preferred._replace(y=23)]
    assert len(rectangles) >= 12
    assert all(0 <= x <= 140 and 0 <= y <= 85 for x, y, _, _ in rectangles)
    assert all(abs(a.x - b.x) > 60 or abs(a.y - b.y) > 15 for a, b in combinations(rectangles, 2))


def test_label_of_a_person_behind_another_is_visible(camera, make_person):
    near, far = make_person((0, 0, 3)), make_person((0, 0, 3.01), id=2)
    pictures = [draw_people(WALL, camera, [near, far.updated(score=s)]) for s in (0.8, 0.9)]
    assert (pictures[0] != pictures[1]).any()


def test_event_is_drawn_with_or_without_its_person(camera, make_person):
    events = [Event("fell", 1, 0.0, np.zeros(3))]
    for people in ([], [make_person()]):
        is_changed = draw_people(WALL, camera, people, events) != draw_people(WALL, camera, people)
        assert is_changed[220:, :40].any()
        assert is_changed[:120].any() == bool(people)


def test_event_is_shown_for_two_seconds():
    recent, event = RecentEvents(), Event("left", 1, 10.0, np.zeros(3))
    assert recent.update([event], 10.0) == recent.update([], 11.9) == [event]
    assert recent.update([], 12.1) == recent.update([], 3.0) == recent.update([], None) == []
