"""Procedural furniture. Each mesh stands on the floor at the origin and faces +x."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from humannet_ros.synthetic.bodies.rig import make_rotation
from humannet_ros.synthetic.meshes import (
    Mesh,
    make_box,
    make_circle,
    make_grid_surface,
    make_superellipsoid,
    make_tube,
    merge_meshes,
    revolve_profile,
)

SEAT_HEIGHT, TABLE_HEIGHT = 0.45, 0.74
"""Meters. Seats are scaled to their occupant; a backrest starts 0.2 m behind the origin."""
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))


def _make_legs(rng: Generator, depth: float, width: float, height: float) -> list[Mesh]:
    radius = rng.uniform(0.012, 0.035)
    if rng.random() < 0.3:  # a column on a star base
        spokes = [
            make_tube((0, 0, 0.12), 0.3 * tip + (0, 0, 0.04), 0.022) for tip in make_circle(5)[1:]
        ]
        return [make_tube((0, 0, 0.1), (0, 0, height), 0.035), *spokes]
    feet = np.array(_CORNERS) * (depth / 2 - 0.03, width / 2 - 0.03)
    splay = rng.uniform(1, 1.15)
    return [make_tube((x * splay, y * splay, 0), (x, y, height), radius) for x, y in feet]


def make_chair(rng: Generator) -> Mesh:
    """Make a stool, dining chair or office chair, some with a headrest or a coat on the back."""
    width, back_height = rng.uniform(0.38, 0.55), rng.uniform(0.3, 0.75)
    parts = _make_legs(rng, 0.44, width, SEAT_HEIGHT)
    parts.append(make_superellipsoid((0.03, 0, SEAT_HEIGHT - 0.03), (0.48, width, 0.07), 0.4))
    style = rng.random()
    if style < 0.1:
        return merge_meshes(parts)
    if style < 0.35:
        slats = np.linspace(-width / 2, width / 2, rng.integers(2, 7))
        backrest = [make_tube((0, y, 0), (0, y, back_height), 0.016) for y in slats]
        backrest.append(make_box((0, 0, back_height), (0.03, width, rng.uniform(0.05, 0.18))))
    else:
        size = (rng.uniform(0.04, 0.13), width, back_height * rng.uniform(0.55, 1))
        backrest = [
            make_superellipsoid((0, 0, back_height - size[2] / 2), size, rng.uniform(0.25, 0.8))
        ]
        backrest.append(make_tube((-0.02, 0, 0), (-0.02, 0, back_height / 2), 0.03))
        if rng.random() < 0.2:
            backrest.append(make_superellipsoid((0.02, 0, back_height + 0.1), (0.08, 0.27, 0.17)))
    if rng.random() < 0.15:
        backrest.append(
            add_wrinkles(
                rng, make_superellipsoid((-0.02, 0, back_height - 0.3), (0.17, width + 0.12, 0.7))
            )
        )
    parts.append(
        merge_meshes(backrest).transform(
            (-0.23, 0, SEAT_HEIGHT), make_rotation(y=-rng.uniform(0, 0.25))
        )
    )
    if rng.random() < 0.4:
        for y in (-width / 2 - 0.04, width / 2 + 0.04):
            parts += [
                make_box((0, y, 0.66), (0.32, 0.05, 0.03)),
                make_tube((0, y, 0.42), (0, y, 0.66), 0.02),
            ]
    return merge_meshes(parts)


def make_sofa(rng: Generator) -> Mesh:
    """Make an armchair or a sofa, with loose cushions."""
    width, roundness = rng.choice([0.6, 1.2, 1.8]) * rng.uniform(0.9, 1.1), rng.uniform(0.15, 0.6)
    top, arm = rng.uniform(0.7, 1.1), rng.uniform(0.5, 0.72)
    parts = [
        make_superellipsoid((0, 0, 0.25), (0.72, width + 0.1, 0.46), roundness / 2),
        make_superellipsoid((0, 0, top / 2), (0.28, width + 0.2, top), roundness).transform(
            (-0.25, 0, 0), make_rotation(y=-0.13)
        ),
    ]
    parts += [
        make_superellipsoid((-0.05, y, arm / 2), (0.8, rng.uniform(0.15, 0.25), arm), roundness)
        for y in (-width / 2 - 0.1, width / 2 + 0.1)
    ]
    for _ in range(rng.integers(4)):
        pillow = make_superellipsoid(
            (0, 0, 0), (0.16, *rng.uniform(0.3, 0.55, 2)), rng.uniform(0.5, 1)
        )
        position = (-0.15, rng.uniform(-0.5, 0.5) * width, 0.63)
        parts.append(pillow.transform(position, make_rotation(*rng.normal(0, 0.3, 3))))
    return merge_meshes(parts)


def make_wheelchair(rng: Generator) -> Mesh:
    """Make a manual wheelchair."""
    half, top = rng.uniform(0.25, 0.31), rng.uniform(0.8, 1.0)
    parts = [
        make_box((0.02, 0, SEAT_HEIGHT - 0.03), (0.44, 2 * half - 0.06, 0.06)),
        make_box((-0.22, 0, (top + 0.5) / 2), (0.04, 2 * half - 0.08, top - 0.5)),
        make_box((0.48, 0, 0.05), (0.16, 0.36, 0.02)),
    ]
    tire = revolve_profile(
        [0.26, 0.3, 0.3, 0.26, 0.26], [-0.02, -0.02, 0.02, 0.02, -0.02], side_count=16
    )
    for y in (-half, half):
        parts += [
            tire.transform((-0.1, y, 0.3), make_rotation(x=np.pi / 2)),
            tire.transform((0.3, 0.8 * y, 0.09), 0.3 * make_rotation(x=np.pi / 2)),
            *(
                make_tube((-0.1, y, 0.3), (-0.1 + a, y, 0.3 + b), 0.005)
                for a, b, _ in 0.27 * make_circle(6)
            ),
            make_tube((0.24, 0.8 * y, 0.45), (0.42, 0.7 * y, 0.05), 0.014),
            make_tube((-0.22, 0.8 * y, top), (-0.38, 0.8 * y, top), 0.016),
            make_box((0, y, 0.67), (0.36, 0.05, 0.03)),
        ]
    return merge_meshes(parts)


def add_wrinkles(rng: Generator, mesh: Mesh, amplitude: float = 0.025) -> Mesh:
    """Displace the vertices of `mesh` by random sine waves of `amplitude` meters."""
    waves = np.sin(mesh.vertices @ rng.normal(0, 9, (3, 3)) + rng.uniform(0, 6, 3))
    return Mesh(mesh.vertices + amplitude * waves, mesh.faces)


def _make_small_object(rng: Generator, size: float) -> Mesh:
    extent = size * rng.uniform(0.25, 1, 3)
    shape_choice = rng.random()
    if shape_choice < 0.3:
        return revolve_profile(
            [*rng.uniform(0.1, 0.5, 4) * extent[0], 0], np.array([0, 1, 2, 3, 3]) * size / 3
        )
    center = (0, 0, extent[2] / 2)
    mesh = (
        make_box(center, extent)
        if shape_choice < 0.7
        else add_wrinkles(rng, make_superellipsoid(center, extent, 0.7))
    )
    return mesh.transform(matrix=make_rotation(z=rng.uniform(0, 3)))


def make_monitor(rng: Generator) -> Mesh:
    """Make a computer monitor with its stand."""
    width = rng.uniform(0.33, 0.62)
    height, foot = width * rng.uniform(0.56, 0.85), rng.uniform(0.03, 0.16)
    thickness = float(rng.choice([0.04, 0.06, 0.3]))
    screen = make_box((0, 0, foot + height / 2), (thickness, width, height))
    return merge_meshes([screen, make_tube((-0.03, 0, 0), (-0.03, 0, 0.2), 0.04)])


def make_table(rng: Generator) -> Mesh:
    """Make a table or desk, 0.7 m deep, with small objects on top."""
    width = rng.uniform(0.7, 2.0)
    parts = _make_legs(rng, 0.7, width, TABLE_HEIGHT)
    top = ((0, 0, TABLE_HEIGHT - 0.02), (0.7, width, 0.04))
    parts.append(make_box(*top) if rng.random() < 0.8 else make_superellipsoid(*top, roundness=0.9))
    if rng.random() < 0.3:
        parts.append(make_box((0, width / 2 - 0.2, 0.36), (0.6, 0.4, 0.68)))
    if rng.random() < 0.2:
        parts.append(make_box((-0.3, 0, 0.45), (0.03, width, 0.55)))
    for _ in range(rng.integers(7)):
        item = (
            make_monitor(rng)
            if rng.random() < 0.3
            else _make_small_object(rng, rng.uniform(0.1, 0.35))
        )
        position = (rng.uniform(-0.25, 0.1), rng.uniform(-0.42, 0.42) * width, TABLE_HEIGHT)
        parts.append(item.transform(position, make_rotation(z=rng.normal(0, 0.4))))
    return merge_meshes(parts)


def make_cabinet(rng: Generator) -> Mesh:
    """Make a closed cabinet or open shelves, with small objects."""
    depth, width, height = rng.uniform((0.25, 0.35, 0.5), (0.65, 1.6, 2.2))
    levels = [height]
    if rng.random() < 0.5:
        parts = [make_box((0, 0, height / 2), (depth, width, height))]
    else:
        levels = list(np.linspace(0.08, height, int(height / 0.35) + 1))
        parts = [make_box((0, 0, z), (depth, width, 0.03)) for z in levels]
        parts += [make_box((0, y * width, height / 2), (depth, 0.03, height)) for y in (-0.5, 0.5)]
    for z in levels:
        for y in rng.uniform(-0.4, 0.4, rng.integers(4)):
            parts.append(_make_small_object(rng, 0.33).transform((0, y * width, z)))
    return merge_meshes(parts)


def make_plant(rng: Generator) -> Mesh:
    """Make a potted plant."""
    pot, height, crown_radius = rng.uniform((0.1, 0.5, 0.1), (0.24, 1.9, 0.3))
    parts = [
        revolve_profile([0.7 * pot, pot, 0], [0, 2 * pot, 2 * pot]),
        make_tube((0, 0, 0), (0, 0, height), 0.015),
    ]
    count = rng.integers(30, 160)
    centers = rng.normal(0, crown_radius * 0.7, (count, 1, 3))
    centers[..., 2] = rng.uniform(rng.uniform(0.3, 0.7) * height, height, (count, 1))
    leaves = centers + rng.normal(0, rng.uniform(0.04, 0.11), (count, 3, 3))
    parts.append(Mesh(leaves.reshape(-1, 3), np.arange(3 * count, dtype=np.int32).reshape(-1, 3)))
    return merge_meshes(parts)


def make_stand(rng: Generator) -> Mesh:
    """Make a coat stand, a lamp, a fan or a tripod."""
    height = rng.uniform(1.0, 1.9)
    hub = float(rng.choice([0.05, 0.3, 0.7 * height]))
    parts = [make_tube((0, 0, hub), (0, 0, height), rng.uniform(0.012, 0.03))]
    parts += [
        make_tube((0, 0, hub), (0.22 + 0.2 * hub) * foot, 0.016) for foot in make_circle(3)[1:]
    ]
    if rng.random() < 0.5:
        return merge_meshes(
            [
                *parts,
                _make_small_object(rng, rng.uniform(0.2, 0.5)).transform((0, 0, height - 0.1)),
            ]
        )
    for hook in make_circle(4)[1:]:
        parts.append(make_tube((0, 0, height - 0.15), 0.18 * hook + (0, 0, height), 0.012))
        if rng.random() < 0.5:
            size = rng.uniform((0.15, 0.25, 0.5), (0.3, 0.5, 0.65 * height))
            coat = make_superellipsoid(0.13 * hook + (0, 0, height - 0.05 - size[2] / 2), size, 0.7)
            parts.append(add_wrinkles(rng, coat))
    return merge_meshes(parts)


def make_column(rng: Generator) -> Mesh:
    """Make a random solid of revolution, such as a bin, vase or pillar."""
    height, rings = rng.uniform(0.3, 2.4), rng.integers(2, 8)
    radii = rng.uniform(0.05, 0.3) * rng.uniform(0.5, 1.2, rings)
    mesh = revolve_profile([*radii, 0], [*np.linspace(0, height, rings), height])
    return mesh.transform(matrix=np.diag([rng.uniform(0.4, 1), 1, 1]))


def make_pile(rng: Generator) -> Mesh:
    """Make a pile of boxes, bags and laundry."""
    parts, height = [], 0.0
    for _ in range(rng.integers(1, 6)):
        item = _make_small_object(rng, rng.uniform(0.3, 0.8))
        parts.append(item.transform((*rng.normal(0, 0.12, 2), height)))
        height = (height + 0.85 * item.vertices[:, 2].max()) * (rng.random() < 0.7)
    return merge_meshes(parts)


def make_machine(rng: Generator) -> Mesh:
    """Make a random tree of tubes and solids that resembles a robot, bicycle or gym machine."""
    extent = rng.uniform((0.15, 0.15, 0.5), (0.5, 0.6, 1.7))
    nodes = rng.uniform((-1, -1, 0), (1, 1, 1), (rng.integers(4, 10), 3)) * extent
    nodes[:2, 2] = 0
    parts = []
    for index in range(1, len(nodes)):
        parts.append(
            make_tube(nodes[rng.integers(index)], nodes[index], *rng.uniform(0.012, 0.08, 2))
        )
        if rng.random() < 0.4:
            parts.append(_make_small_object(rng, 0.35).transform(nodes[index] - (0, 0, 0.1)))
    return merge_meshes(parts)


def make_partition(rng: Generator) -> Mesh:
    """Make a curtain, a partition or an open door."""
    width, height, folds = rng.uniform((0.4, 0.9, 8), (1.8, 2.5, 35))
    y = np.linspace(-width / 2, width / 2, 30)
    x = rng.choice([0, 0.03, 0.07]) * np.sin(folds * y + np.sin(7 * y))
    return make_grid_surface(
        np.array([np.stack([x, y, 0 * y + z], axis=1) for z in (0.03, height)])
    )


def make_bed(rng: Generator) -> Mesh:
    """Make an unmade bed."""
    width = rng.uniform(0.9, 1.8)
    duvet = add_wrinkles(
        rng, make_superellipsoid((0.2, 0, 0.5), (1.5, width, rng.uniform(0.1, 0.3)), 0.6), 0.05
    )
    pillow = make_superellipsoid((-0.75, rng.normal(0, 0.15), 0.56), (0.4, 0.6, 0.16), 0.7)
    head = make_box((-1, 0, 0.5), (0.06, width, 1))
    return merge_meshes(
        [make_superellipsoid((0, 0, 0.26), (2, width, 0.5), 0.15), duvet, pillow, head]
    )


def make_stairs(rng: Generator) -> Mesh:
    """Make a flight of stairs with a handrail."""
    count, width = rng.integers(3, 10), rng.uniform(0.8, 1.4)
    steps = [
        make_box((-0.27 * i, 0, 0.09 * (i + 1)), (0.27, width, 0.18 * (i + 1)))
        for i in range(count)
    ]
    rail = make_tube((0, width / 2, 1), (-0.27 * count, width / 2, 1 + 0.18 * count), 0.025)
    return merge_meshes([*steps, rail])


FURNITURE_FRACTIONS: dict[Callable[[Generator], Mesh], float] = {
    make_chair: 0.2,
    make_table: 0.14,
    make_cabinet: 0.12,
    make_pile: 0.12,
    make_machine: 0.09,
    make_stand: 0.08,
    make_sofa: 0.07,
    make_column: 0.06,
    make_plant: 0.05,
    make_partition: 0.04,
    make_bed: 0.01,
    make_stairs: 0.01,
    make_wheelchair: 0.01,
}
"""Fraction of a room's furniture that each factory makes."""


class MeshLibrary:
    """Pregenerated furniture meshes, since generating a mesh is slower than rendering it."""

    def __init__(self, rng: Generator, size: int = 2500) -> None:
        self._meshes_by_factory = {
            factory: [factory(rng) for _ in range(max(round(size * fraction), 1))]
            for factory, fraction in FURNITURE_FRACTIONS.items()
        }
        self._all_meshes = [mesh for meshes in self._meshes_by_factory.values() for mesh in meshes]

    def sample_mesh(
        self, rng: Generator, factory: Callable[[Generator], Mesh] | None = None
    ) -> Mesh:
        """Sample a mesh made by `factory`, or by any factory if it is None."""
        meshes = self._meshes_by_factory[factory] if factory else self._all_meshes
        return meshes[rng.integers(len(meshes))]
