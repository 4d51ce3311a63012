"""The `twin` block of a scenario. A robot's family provides the twin itself."""

from robot_dynamics.core.settings import Settings, setting


class TwinSettings(Settings):
    """The digital twin, which detects changes in a URDF robot with a fixed base.

    A change raises an alarm when it exceeds both of these thresholds.
    """

    sigmas: float = setting(
        6.0, "alarm threshold, in standard deviations of the noise", live=True, ge=3, le=1e3
    )
    tolerance: float = setting(
        0.4,
        "smallest change that raises an alarm, as a fraction of the joint's friction; for a"
        " payload, as a fraction of 3% of the moving mass",
        live=True,
        gt=0,
        le=1e3,
    )
