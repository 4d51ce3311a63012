"""What rviz would do with one of its files: which topics it would use, and what it would see."""

import numpy as np
import yaml

from robot_dynamics.view.rviz import write_config

# The message that each of rviz_default_plugins' classes reads or, for a tool, sends.
TYPES = {
    "MarkerArray": "visualization_msgs/MarkerArray",
    "Odometry": "nav_msgs/Odometry",
    "LaserScan": "sensor_msgs/LaserScan",
    "PointCloud2": "sensor_msgs/PointCloud2",
    "Image": "sensor_msgs/Image",
    "RobotModel": "std_msgs/String",
    "SetGoal": "geometry_msgs/PoseStamped",
}


def manager(stack, folder, namespace=""):
    text = write_config(stack, namespace, folder).read_text()
    return yaml.safe_load(text)["Visualization Manager"]


def of_class(items, kind):
    return [item for item in items if item["Class"] == f"rviz_default_plugins/{kind}"]


def topics(items):
    """Return the name, message type and QoS block of each display's or tool's topic."""
    blocks = ((item, item.get("Topic") or item.get("Description Topic")) for item in items)
    return [(b["Value"], TYPES[item["Class"].split("/")[1]], b) for item, b in blocks if b]


def in_sight(view, points):
    """Tell which points an Orbit view shows in a square window, with Ogre's 45° of view."""
    pitch, yaw = view["Pitch"], view["Yaw"]
    back = np.array((np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)))
    right = np.array((-np.sin(yaw), np.cos(yaw), 0.0))
    seen = points - np.array([view["Focal Point"][a] for a in "XYZ"]) - view["Distance"] * back
    aside = np.maximum(np.abs(seen @ right), np.abs(seen @ np.cross(back, right)))
    return aside < -(seen @ back) * np.tan(np.pi / 8)
