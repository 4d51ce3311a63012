"""The geoms of a compiled MJCF model, as shapes with friction and contact masks."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from robot_dynamics.core.errors import InputError
from robot_dynamics.core.signals import Array
from robot_dynamics.multibody.reading.description import Floor, Geometry, Link, Surface
from robot_dynamics.multibody.reading.mesh_file import cached_mesh
from robot_dynamics.multibody.reading.mjcf.bodies import WORLD, Bodies
from robot_dynamics.multibody.reading.mjcf.compiled import Compiled, inverse, pose
from robot_dynamics.multibody.reading.mjcf.document import MAX_SAMPLES, unsupported

MAX_MASK_BITS = 32
_OUTSIDE = 1  # The bit of the ground, and of every shape that has the default masks.
_LAST_DRAWN_GROUP, _DEFAULT_COLOR = 2, (0.5, 0.5, 0.5, 1.0)  # As in MuJoCo's viewer.
_FLOOR_TILT = np.cos(np.radians(60))  # A steeper plane is a wall.
_WALL = 100.0, 100.0, 1.0  # [m]: the box behind a plane that is not the floor


class Geoms:
    """Gives links their shapes. `fixed` names the new link of each geom of the world body."""

    def __init__(self, compiled: Compiled, bodies: Bodies) -> None:
        self._compiled, self._bodies, model = compiled, bodies, compiled.model
        self.fixed: list[str] = []
        self._kinds = [compiled.kind("mjtGeom", kind) for kind in model.geom_type]
        self._off = compiled.disabled("constraint", "contact")
        self._pairs = list(zip(model.pair_geom1.tolist(), model.pair_geom2.tolist(), strict=True))
        self._collides = (model.geom_contype != 0) | (model.geom_conaffinity != 0)
        self._collides[list(itertools.chain(*self._pairs))] = True
        self._collides &= not self._off
        planes = [geom for geom, kind in enumerate(self._kinds) if kind == "plane"]
        level = [g for g in planes if self._collides[g] and self._T_WG(g)[2, 2] > _FLOOR_TILT]
        self._floor = max(level, key=lambda geom: self._T_WG(geom)[2, 2], default=None)
        self.floor = None
        if self._floor is not None:
            self.floor = Floor(self._T_WG(self._floor), self._surface(self._floor))

        types, affinities = self._masks()
        plain = self._like_terrain(types, affinities)
        for geom in range(model.ngeom):
            drawn = model.geom_group[geom] <= _LAST_DRAWN_GROUP and self._color(geom)[3] > 0
            if geom in planes:  # One that is only drawn would hide the ground.
                drawn &= self._collides[geom] and model.geom_size[geom, :2].all()
            if geom == self._floor or not (drawn or self._collides[geom]):
                continue
            link, shape = self._link(geom), self._shape(geom)
            if self._collides[geom]:
                solid = replace(shape, surface=self._surface(geom), as_terrain=plain[geom])
                solid.contact_type, solid.contact_affinity = types[geom], affinities[geom]
                link.collisions.append(solid)
            if drawn:
                link.visuals.append(self._shape(geom, drawn=True) if geom in planes else shape)

    def lowered_floor(self) -> Floor | None:
        """Return a floor under all fixed geoms, if the default ground would cut through one."""
        model, lowest = self._compiled.model, 0.0
        for geom in np.flatnonzero(self._collides & (model.body_weldid[model.geom_bodyid] == 0)):
            up, (center, half) = self._T_WG(int(geom))[2], model.geom_aabb[geom].reshape(2, 3)
            if self._kinds[geom] != "plane":
                lowest = min(lowest, up[3] + up[:3] @ center - np.abs(up[:3]) @ half)
        return Floor(pose(np.array((0.0, 0.0, lowest))), Surface()) if lowest < 0 else None

    def excluded(self) -> frozenset[frozenset[str]]:
        """Return the pairs of links that never collide.

        The box that stands for a missing mesh is too rough for contact within one robot.
        """
        model, links = self._compiled.model, self._bodies.of_body
        pairs = {(code >> 16, code & 0xFFFF) for code in model.exclude_signature.tolist()}
        paired = {frozenset(model.geom_bodyid[list(pair)].tolist()) for pair in self._pairs}
        pairs = {pair for pair in pairs if frozenset(pair) not in paired}
        for body, link in enumerate(links):
            if any(shape.mesh and not shape.file for shape in link.collisions):
                own = np.flatnonzero(model.body_rootid == model.body_rootid[body])
                pairs |= {(body, other) for other in own.tolist() if other != body}
        return frozenset(frozenset((links[a].name, links[b].name)) for a, b in pairs)

    def _like_terrain(self, types: list[int], affinities: list[int]) -> list[bool]:
        """Tell for each geom whether it is a height field, or a box that meets all that moves."""
        model = self._compiled.model
        moving = np.flatnonzero(self._collides & (model.body_weldid[model.geom_bodyid] > 0))
        masks = {(types[geom], affinities[geom]) for geom in moving}
        excluded = {*(model.exclude_signature >> 16), *(model.exclude_signature & 0xFFFF)}
        return [
            kind == "hfield"
            or (
                kind in ("box", "plane")
                and model.geom_bodyid[geom] not in excluded
                and all(own & affinities[geom] or other & types[geom] for own, other in masks)
            )
            for geom, kind in enumerate(self._kinds)
        ]

    def _link(self, geom: int) -> Link:
        compiled, body = self._compiled, self._compiled.model.geom_bodyid[geom]
        if body:
            return self._bodies.of_body[body]
        name, place = compiled.name("geom", geom), compiled.place("geom", geom)
        link = self._bodies.add_frame(name, place, WORLD, np.eye(4))
        self.fixed.append(link.name)
        return link

    def _T_BG(self, geom: int) -> Array:
        return pose(self._compiled.model.geom_pos[geom], self._compiled.model.geom_quat[geom])

    def _T_WG(self, geom: int) -> Array:
        return self._bodies.T_WB[self._compiled.model.geom_bodyid[geom]] @ self._T_BG(geom)

    def _color(self, geom: int) -> tuple[float, float, float, float]:
        model = self._compiled.model
        rgba, material = model.geom_rgba[geom], model.geom_matid[geom]
        if material >= 0 and tuple(rgba) == _DEFAULT_COLOR:
            rgba = model.mat_rgba[material]
        red, green, blue, alpha = np.clip(rgba, 0.0, 1.0).tolist()
        return red, green, blue, alpha

    def _shape(self, geom: int, drawn: bool = False) -> Geometry:
        compiled, model = self._compiled, self._compiled.model
        kind, T, data = self._kinds[geom], self._T_BG(geom), model.geom_dataid[geom]
        x, y, z = 2.0 * model.geom_size[geom]
        sizes = {"sphere": (x, x, x), "capsule": (x, x, x + y), "cylinder": (x, x, y)}
        shape = Geometry(kind, np.array(sizes.get(kind, (x, y, z))), T, color=self._color(geom))
        if known := compiled.mesh_files.get(geom):
            if data >= 0:  # MuJoCo has moved the geom's frame to the mesh's centre of mass.
                T = T @ inverse(pose(model.mesh_pos[data], model.mesh_quat[data]))
            file = known.path if os.path.isfile(known.path) else None
            return Geometry("mesh", known.scale.copy(), T, str(known.path), file, shape.color)
        if kind == "plane":
            size = np.array((x, y, 1e-3) if drawn else _WALL)
            return replace(
                shape, kind="box", size=size, T_LG=T @ pose(np.array((0, 0, -size[2] / 2)))
            )
        if kind == "mesh":
            vertices = model.mesh_vert[model.mesh_vertadr[data] :][: model.mesh_vertnum[data]]
            faces = model.mesh_face[model.mesh_faceadr[data] :][: model.mesh_facenum[data]]
        elif kind == "hfield":
            vertices, faces = self._height_field(geom, data)
        elif kind in ("box", "ellipsoid", *sizes):
            return shape
        else:
            raise unsupported(*compiled.about("geom", geom), f"has the type '{kind}'")
        file = cached_mesh(vertices, faces)
        return Geometry("mesh", np.ones(3), T, str(file), file, shape.color)

    def _height_field(self, geom: int, field: int) -> tuple[Array, Any]:
        """Return the vertices and triangles of its top, split as MuJoCo does, and of its sides."""
        compiled, model = self._compiled, self._compiled.model
        rows, columns = int(model.hfield_nrow[field]), int(model.hfield_ncol[field])
        if rows * columns > MAX_SAMPLES:
            place, subject = compiled.about("geom", geom)
            problem = f"{subject} has more samples than the limit of {MAX_SAMPLES:,}"
            raise InputError(f"{place}: {problem}. Make it coarser.")
        if model.body_weldid[model.geom_bodyid[geom]]:
            raise unsupported(*compiled.about("geom", geom), "is a height field that moves")
        half_x, half_y, top, base = model.hfield_size[field]
        x, y = np.meshgrid(
            np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows)
        )
        heights = top * model.hfield_data[model.hfield_adr[field] :][: rows * columns]
        vertices = np.column_stack((x.ravel(), y.ravel(), heights))
        at = np.arange(rows * columns).reshape(rows, columns)
        rim = np.concatenate((at[0, :-1], at[:-1, -1], at[-1, :0:-1], at[:0:-1, 0]))
        below = len(vertices) + np.arange(len(rim))
        cells = at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]
        sides = below, np.roll(below, -1), np.roll(rim, -1), rim
        quads = np.concatenate([np.stack(each, axis=-1).reshape(-1, 4) for each in (cells, sides)])
        vertices = np.vstack((vertices, vertices[rim] * (1, 1, 0) - (0, 0, base)))
        return vertices, quads[:, (0, 1, 2, 0, 2, 3)].reshape(-1, 3)

    def _surface(self, geom: int) -> Surface:
        """A pair with the floor sets the geom's friction on everything."""
        model = self._compiled.model
        (sliding, spinning, rolling), dimensions = (
            model.geom_friction[geom],
            model.geom_condim[geom],
        )
        priority = int(model.geom_priority[geom])
        for index, pair in enumerate(self._pairs):
            if geom != self._floor and set(pair) == {geom, self._floor}:
                sliding, _, spinning, rolling, _ = model.pair_friction[index]
                dimensions, priority = model.pair_dim[index], int(model.geom_priority.max()) + 1
        return Surface(
            float(sliding * (dimensions > 1)),
            spinning=float(spinning * (dimensions > 3)),
            rolling=float(rolling * (dimensions > 4)),
            priority=priority,
        )

    def _masks(self) -> tuple[list[int], list[int]]:
        """Return each geom's type and affinity, with new bits for the pairs.

        The file's bits move aside for _OUTSIDE. Whatever meets the file's floor has that, and so
        also meets a scenario's ground and objects, which know nothing of the file's bits.
        """
        model, floor = self._compiled.model, self._floor
        own, other = (mask.view(np.uint32) for mask in (model.geom_contype, model.geom_conaffinity))
        channels = [(own >> bit & 1, other >> bit & 1) for bit in range(32)]
        channels = [(a, b) for a, b in channels if a.any() and b.any()]
        outside = np.ones(model.ngeom, dtype=bool)
        if floor is not None:
            outside = (own & other[floor] | other & own[floor]) != 0

        partners = defaultdict(set)
        for a, b in self._pairs:
            if floor in (a, b):
                outside[[a, b]] = True
            elif not (own[a] & other[b] or own[b] & other[a]):
                partners[a].add(b)
        alike = defaultdict(list)
        for geom, others in partners.items():
            alike[frozenset(others)].append(geom)
        geoms = np.arange(model.ngeom)
        channels += [(np.isin(geoms, a), np.isin(geoms, list(b))) for b, a in alike.items()]
        if len(channels) >= MAX_MASK_BITS:
            raise InputError(
                f"{self._compiled.document.place_of('pair', 'geom1')}: the contact masks and pairs"
                f" need {len(channels)} bits, above the limit of {MAX_MASK_BITS - 1}. Use fewer."
            )
        types, affinities = np.zeros(model.ngeom, np.int64), _OUTSIDE * outside.astype(np.int64)
        for bit, (a, b) in enumerate(channels, 1):
            types, affinities = (
                types | a.astype(np.int64) << bit,
                affinities | b.astype(np.int64) << bit,
            )
        return types.tolist(), affinities.tolist()
