"""The `ros` block of a scenario."""

from __future__ import annotations

from robot_dynamics.core.settings import Settings, setting


class RosSettings(Settings):
    """Offline runs ignore these."""

    respawn: tuple[str, ...] | bool = setting(
        False, "nodes to start again if they die; true for the estimator and controllers"
    )
    timeout: float = setting(60.0, "longest wait for another node", "s", gt=0, le=1e6)
    world_frame: str = setting("odom", "frame of poses, after the namespace")
    body_frame: str | None = setting(
        None, "frame of the body, after the namespace; default: base_link, or a URDF's base"
    )
    map_frame: str | None = setting(
        None, "if given, the truth is in this frame, and its transform to world_frame is on /tf"
    )
    publish_tf: bool = setting(True, "whether the estimate's sender publishes it on /tf")
    publish_clock: bool = setting(True, "whether the plant publishes /clock")
