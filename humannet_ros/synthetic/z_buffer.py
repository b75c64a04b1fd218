"""A z-buffer rasterizer for triangle meshes."""

import numpy as np

from humannet_ros.geometry.camera import Camera
from humannet_ros.jit import lazy_kernel
from humannet_ros.synthetic.meshes import Mesh

NO_LABEL = -1
"""The label of pixels that no mesh covers."""


class ZBuffer:
    """The disparity and label images of the meshes drawn so far.

    Attributes:
        disparity: (H, W) inverse depth in 1/m; 0 where no mesh was drawn.
        labels: (H, W) label of the nearest mesh.
    """

    def __init__(self, camera: Camera, camera_from_world: np.ndarray) -> None:
        self.disparity = np.zeros((camera.height, camera.width), np.float32)
        self.labels = np.full(self.disparity.shape, NO_LABEL, np.int16)
        self._projection = camera.matrix @ camera_from_world[:3]

    def draw_mesh(self, mesh: Mesh, label: int) -> None:
        """Draw `mesh`, given in the world frame, without back-face culling."""
        _rasterize_faces(
            self._project_vertices(mesh), mesh.faces, label, self.disparity, self.labels
        )

    def compute_visible_fraction(self, mesh: Mesh, label: int) -> float:
        """Return the fraction of a drawn mesh's silhouette that is in the image and unoccluded."""
        return _compute_visible_fraction(
            self._project_vertices(mesh), mesh.faces, label, self.labels
        )

    def _project_vertices(self, mesh: Mesh) -> np.ndarray:
        return mesh.vertices @ self._projection[:, :3].T + self._projection[:, 3]


@lazy_kernel(fastmath=True, error_model="numpy")
def _rasterize_faces(  # noqa: C901 - call overhead would dominate for small triangles
    points: np.ndarray, faces: np.ndarray, label: int, disparity: np.ndarray, labels: np.ndarray
) -> None:
    """Rasterize in homogeneous pixels (uz, vz, z), which avoids near-plane clipping."""
    height, width = disparity.shape
    edges = np.empty((3, 3))
    for face in faces:
        top, bottom, left, right, behind_count = 1e9, -1e9, 1e9, -1e9, 0
        for vertex in face:
            z = points[vertex, 2]
            if z < 0.02:
                behind_count += 1
            else:
                u, v = points[vertex, 0] / z, points[vertex, 1] / z
                top, bottom, left, right = min(top, v), max(bottom, v), min(left, u), max(right, u)
        if behind_count == 3:
            continue
        if behind_count:
            top, bottom, left, right = 0.0, height, 0.0, width
        first_row, last_row = int(np.ceil(max(top, 0))), int(np.floor(min(bottom, height - 1)))
        left, right = np.ceil(max(left, 0)), np.floor(min(right, width - 1))
        if first_row > last_row or left > right:
            continue
        for i in range(3):
            p, q = face[(i + 1) % 3], face[(i + 2) % 3]
            for j in range(3):
                k, m = (j + 1) % 3, (j + 2) % 3
                edges[i, j] = points[p, k] * points[q, m] - points[p, m] * points[q, k]
        a = face[0]
        determinant = (
            edges[0, 0] * points[a, 0] + edges[0, 1] * points[a, 1] + edges[0, 2] * points[a, 2]
        )
        if abs(determinant) < 1e-9:
            continue
        # With this scale, the edge functions are positive inside the triangle and sum to 1/z.
        inverse = 1 / determinant
        slope = (edges[0, 0] + edges[1, 0] + edges[2, 0]) * inverse
        for row in range(first_row, last_row + 1):
            low, high, base = left, right, 0.0
            for i in range(3):
                step, start = edges[i, 0] * inverse, (edges[i, 1] * row + edges[i, 2]) * inverse
                base += start
                if step > 0:
                    low = max(low, -start / step)
                elif step < 0:
                    high = min(high, -start / step)
                elif start < 0:
                    high = -1.0
            if low <= high:
                for column in range(int(np.ceil(low - 1e-6)), int(high + 1e-6) + 1):
                    value = base + slope * column
                    if value > disparity[row, column]:
                        disparity[row, column] = value
                        labels[row, column] = label


@lazy_kernel(error_model="numpy")
def _compute_visible_fraction(
    points: np.ndarray, faces: np.ndarray, label: int, labels: np.ndarray
) -> float:
    height, width = labels.shape
    visible_area, total_area = 0.0, 1e-9
    for face in faces:
        a, b, c = points[face[0]], points[face[1]], points[face[2]]
        za, zb, zc = max(a[2], 0.1), max(b[2], 0.1), max(c[2], 0.1)
        ua, va, ub, vb, uc, vc = a[0] / za, a[1] / za, b[0] / zb, b[1] / zb, c[0] / zc, c[1] / zc
        # Weighted by depth squared, so that faces near the camera do not dominate.
        area = abs((ub - ua) * (vc - va) - (uc - ua) * (vb - va)) * za * za
        total_area += area
        column, row = round((ua + ub + uc) / 3), round((va + vb + vc) / 3)
        if za > 0.1 and 0 <= row < height and 0 <= column < width and labels[row, column] == label:
            visible_area += area
    return visible_area / total_area
