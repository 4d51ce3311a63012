"""The `twin` block of a scenario. A robot's family provides the twin itself."""

from robot_dynamics.core.settings import Settings, setting


class TwinSettings(Settings):
    """A change raises an alarm when it is both certain and large."""

    sigmas: float = setting(
        6.0, "how far a change must stand out of the noise", live=True, ge=3, le=1e3
    )
    tolerance: float = setting(
        0.4,
        "least change, as a share of the joint's friction; of 3% of the moving mass for a payload",
        live=True,
        gt=0,
        le=1e3,
    )
