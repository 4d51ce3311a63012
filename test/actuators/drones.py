"""URDFs of multirotors, and their scenarios."""

import math

from urdf_text import joint, link, origin, write

import robot_dynamics as rd

BOX = '<box size="0.3 0.3 0.2"/>'  # So that it stands with its base 0.1 m up.


def ring(count, radius=0.2, **settings):
    """Return the `actuators` block of rotors round a circle, the first at the front left."""
    angles = [math.tau * (0.5 - i) / count for i in range(count)]
    return {
        f"rotor_{i + 1}": {
            "type": "rotor",
            "link": "base_link",
            "position": [radius * math.cos(angle), radius * math.sin(angle), 0],
            "axis": [0, 0, 1],
            **settings,
        }
        for i, angle in enumerate(angles)
    }


def drone(folder, mass=1.5, inertia=(0.02, 0.02, 0.035), center=(0, 0, 0), arm=False, shape=BOX):
    elements = [link("base_link", mass, inertia, origin(center), shape)]
    if arm:
        limit = '<limit lower="-2" upper="2" effort="5" velocity="5"/>'
        for name, parent, at in (("upper", "base_link", 0.05), ("lower", "upper", 0.15)):
            elements.append(link(name, 0.15, (1e-4, 4e-4, 4e-4), origin((0.075, 0, 0))))
            extra = origin((at, 0, 0)) + limit
            elements.append(joint(f"{name}_joint", parent, name, "revolute", extra=extra))
    return write(folder, *elements)


def fly(folder, model, **blocks):
    """Run a scenario that holds nothing but these."""
    (folder / "fly.yaml").write_text("duration: 5")
    return rd.simulate(folder / "fly.yaml", {"model": model, **blocks})
