"""Filling triangles into an image, with a depth buffer."""

from __future__ import annotations

import math

from robot_dynamics.core.jit import Array, kernel


@kernel
def fill(corners: Array, colors: Array, image: Array, inverse_depth: Array) -> None:
    """Draw triangles whose corners are (column, row, 1 / depth), with RGBA colours.

    One that is not opaque blends in, and hides nothing that is drawn after it.
    """
    height, width = inverse_depth.shape
    for t in range(len(corners)):
        a, b, c = corners[t, 0], corners[t, 1], corners[t, 2]
        area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
        if not abs(area) > 1e-9:
            continue
        left, right = max(0.0, min(a[0], b[0], c[0])), min(width - 1.0, max(a[0], b[0], c[0]))
        top, bottom = max(0.0, min(a[1], b[1], c[1])), min(height - 1.0, max(a[1], b[1], c[1]))
        alpha = colors[t, 3]
        for y in range(math.ceil(top), math.floor(bottom) + 1):
            for x in range(math.ceil(left), math.floor(right) + 1):
                v = ((x - a[0]) * (c[1] - a[1]) - (y - a[1]) * (c[0] - a[0])) / area
                w = ((b[0] - a[0]) * (y - a[1]) - (b[1] - a[1]) * (x - a[0])) / area
                near = a[2] + v * (b[2] - a[2]) + w * (c[2] - a[2])
                if v >= 0.0 and w >= 0.0 and v + w <= 1.0 and near > inverse_depth[y, x]:
                    for k in range(3):
                        image[y, x, k] += alpha * (colors[t, k] - image[y, x, k])
                    if alpha == 1.0:
                        inverse_depth[y, x] = near
