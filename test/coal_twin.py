"""Random convex shapes, as ours and as coal's, and their gaps along a normal in plain NumPy."""

from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from robot_dynamics.multibody.reading.description import Description, Geometry, Link
from robot_dynamics.multibody.tree import Tree, pose_in
from robot_dynamics.world.collision.queries import signed_distances
from robot_dynamics.world.collision.solids import Solids

KINDS = ("sphere", "capsule", "cylinder", "box", "ellipsoid", "mesh")
_SQUARE_TURNS = Rotation.create_group("O").as_matrix()


class Shapes:
    """`count` shapes of each kind, of 2 to 60 cm. `poses` of ours are those of their geometry."""

    def __init__(self, folder, random, count):
        import trimesh

        self.geometries, self.vertices = [], []
        for k in range(count * len(KINDS)):
            kind, size = KINDS[k % len(KINDS)], np.exp(random.uniform(-4, -0.5, 3))
            shape, vertices = Geometry(kind, size, np.eye(4)), None
            if kind == "mesh":
                points = random.normal(size=(random.choice((5, 20, 200, 5000)), 3)) * size / 4
                points = points.astype(np.float32).astype(float)  # As the file holds them.
                vertices = points[ConvexHull(points).vertices]
                shape.size, shape.file = np.ones(3), folder / f"rock{k}.stl"
                trimesh.convex.convex_hull(vertices).export(shape.file)
            elif kind in KINDS[:3]:
                size[1] = size[0]
                size[2] = {"sphere": size[0], "capsule": size[0] + size[2]}.get(kind, size[2])
            self.geometries.append(shape)
            self.vertices.append(vertices)
        links = {"all": Link("all", "", collisions=self.geometries)}
        self.solids = Solids(Tree(Description("", Path(), links, {}, Element("robot")), False, 0.0))
        self.T_GS = np.array([pose_in(row) for row in self.solids.table])

    def random_pair(self, random):
        """Return two shapes and their poses: apart, overlapping, square-on or about one centre."""
        pair = random.choice(len(self.geometries), 2, replace=False)
        size = sum(self.height(k, np.eye(4), np.ones(3) / 3**0.5) for k in pair)
        T_WG, square = np.tile(np.eye(4), (2, 1, 1)), random.random() < 0.25
        turns = Rotation.random(2, random).as_matrix()
        T_WG[:, :3, :3] = _SQUARE_TURNS[random.integers(24, size=2)] if square else turns
        offset = size * random.choice((0.0, 0.01, 0.2, 0.5, 1.0)) * random.normal(size=3)
        T_WG[:, :3, 3] = random.uniform(-2, 2, 3)
        T_WG[0, :3, 3] += offset * (random.integers(2, size=3) if square else 1.0)
        return pair, T_WG

    def poses(self, pair, T_WG):
        """Return the poses of all solids, of which these two are in their places."""
        T_WS = self.T_GS.copy()
        T_WS[pair] = T_WG @ T_WS[pair]
        return T_WS

    def distance(self, pair, T_WG):
        """Return our signed distance, its normal and its two points."""
        return [own[0] for own in signed_distances(self.solids, self.poses(pair, T_WG), [pair])]

    def height(self, k, T_WG, direction):
        """Return how far a shape reaches in a unit direction."""
        kind, half, u = (
            self.geometries[k].kind,
            self.geometries[k].size / 2,
            direction @ T_WG[:3, :3],
        )
        if kind == "mesh":
            own = (self.vertices[k] @ u).max()
        elif kind == "box":
            own = half @ np.abs(u)
        elif kind == "ellipsoid":
            own = np.linalg.norm(half * u)
        elif kind == "cylinder":
            own = half[0] * np.hypot(*u[:2]) + half[2] * abs(u[2])
        else:
            own = half[0] + (half[2] - half[0]) * abs(u[2])
        return own + direction @ T_WG[:3, 3]

    def gap(self, pair, T_WG, normal):
        """Return the gap along a normal. The signed distance is the widest of all such gaps."""
        return -self.height(pair[0], T_WG[0], -normal) - self.height(pair[1], T_WG[1], normal)

    def widest_gap(self, pair, T_WG, normals):
        """Return the widest gap that a simplex search finds, from each of these normals."""

        def narrowness(direction):
            return -self.gap(pair, T_WG, direction / np.linalg.norm(direction))

        options = {"xatol": 1e-9, "fatol": 1e-12}
        return max(
            -minimize(narrowness, n, method="Nelder-Mead", options=options).fun for n in normals
        )

    def in_coal(self, k):
        import coal

        kind, (x, y, z) = self.geometries[k].kind, self.geometries[k].size
        if kind == "mesh":
            points, faces = coal.StdVec_Vec3s(), coal.StdVec_Triangle()
            points.extend(self.vertices[k])
            for triangle in ConvexHull(self.vertices[k]).simplices.tolist():
                faces.append(coal.Triangle(*triangle))
            return coal.Convex(points, faces)
        return {
            "sphere": lambda: coal.Sphere(x / 2),
            "capsule": lambda: coal.Capsule(x / 2, z - x),
            "cylinder": lambda: coal.Cylinder(x / 2, z),
            "box": lambda: coal.Box(x, y, z),
            "ellipsoid": lambda: coal.Ellipsoid(x / 2, y / 2, z / 2),
        }[kind]()


def coal_distance(first, second, T_WG):
    """Return coal's signed distance at tight tolerances, and its normal into the first shape."""
    import coal

    request, result = coal.DistanceRequest(), coal.DistanceResult()
    request.gjk_tolerance = request.epa_tolerance = 1e-9
    request.gjk_max_iterations = request.epa_max_iterations = 1000
    places = [coal.Transform3s(T[:3, :3], T[:3, 3]) for T in T_WG]
    return coal.distance(first, places[0], second, places[1], request, result), -result.normal


def errors(shapes, random, count):
    """Return, for random pairs, our difference from coal [m] and our error by the third method.

    That method is used where the two differ. No gap along a normal exceeds the signed distance, so
    a search for a wider gap than ours, from both normals and from others, would show an error.
    """
    twins, found = list(map(shapes.in_coal, range(len(shapes.geometries)))), np.zeros((count, 2))
    for row in found:
        pair, T_WG = shapes.random_pair(random)
        ours, normal, _, _ = shapes.distance(pair, T_WG)
        theirs, other = coal_distance(twins[pair[0]], twins[pair[1]], T_WG)
        row[:] = abs(ours - theirs), abs(ours - shapes.gap(pair, T_WG, normal))
        if not row[0] < 1e-6:
            starts = [normal, *[other] * bool(np.linalg.norm(other) > 0.5)]
            starts += list(random.normal(size=(3 if theirs > ours else 0, 3)))
            row[1] = max(row[1], shapes.widest_gap(pair, T_WG, starts) - ours)
    return found
