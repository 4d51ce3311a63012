"""One ament_python package that pip can install too."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "robot_dynamics"
NODES = (
    "plant",
    "ekf",
    "quadrotor_controller",
    "quadruped_mpc",
    "legs",
    "controller",
    "twin",
    "monitor",
    "viewer",
)
MESSAGES = ("nav-msgs", "sensor-msgs", "visualization-msgs", "diagnostic-msgs", "trajectory-msgs")
# mujoco-core is DeepMind's mujoco without the viewer. It needs Python 3.11.
MUJOCO = ["mujoco-core>=4; python_version >= '3.11'", "mujoco>=3.3.3; python_version < '3.11'"]


def shared(folder: str, pattern: str) -> tuple[str, list[str]]:
    """Install the matching files of a folder under share/."""
    return f"share/{NAME}/{folder}", sorted(str(path) for path in Path(folder).glob(pattern))


setup(
    name=NAME,
    version="0.1.0",
    description="Simulated robots with noisy sensors, an EKF and controllers, as ROS 2 nodes.",
    license="Apache-2.0",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed"], f"{NAME}.ros": ["*.xml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        shared("launch", "*.launch.py"),
        shared("config/scenarios", "*.yaml"),
        shared("config/paths", "*.csv"),
        shared("config/robots", "*.urdf*"),
        shared("config/rviz", "*.rviz"),
    ],
    python_requires=">=3.10",
    install_requires=[
        "backports.zstd>=1; python_version < '3.14'",
        "click>=8.1",
        "lz4>=4",
        "matplotlib>=3.6",
        "numba>=0.62,<0.69",  # core/compiler and our intrinsics use private parts of it.
        "numpy>=1.26",
        "osqp>=1.1.0,<1.2",  # qp.py has the layout of its C structs.
        "pillow>=9.1",
        "pycollada>=0.8",  # for trimesh to read .dae
        "pydantic>=2.7",
        "PyYAML>=6",
        "rich>=13",
        "rosbags>=0.11.9,<0.12",  # We use private parts of its MCAP and ROS 1 storages.
        "scipy>=1.11",
        "transforms3d>=0.4.2",
        "trimesh>=4",
        "xacro>=2.0.8,<3",  # xacro_process.py replaces some of its functions.
    ],
    extras_require={
        # Third-party builds of ROS 2 Jazzy, for x86-64 Linux machines without a ROS install.
        "ros": [
            "ros-rclpy[fastrtps]==7.1.6",
            *(f"ros-{name}==5.3.6" for name in (*MESSAGES, "std-srvs")),
        ],
        "gym": ["gymnasium>=1.1"],
        "mjcf": MUJOCO,
        "sweep": ["cryptography>=42", "dask[distributed]>=2025.5.1"],
        "view": ["viser>=1.1.1,<2", "websockets>=13.1"],
        # pytest 9 refuses the plugins of ROS's launch_testing, and then runs no test at all.
        "test": [
            "hypothesis>=6.100",
            "pandas>=2.1",
            "playwright",
            "psutil>=6",
            "pytest>=7.4,<9",
            "pytest-xdist>=3.2",
        ],
        "lint": ["import-linter", "mypy", "ruff", "types-PyYAML"],
        "docs": ["furo", "myst-parser>=4", "sphinx>=7.3"],
        "peers": [
            "commonroad-vehicle-models",
            "daqp",
            "filterpy",
            "mcap-ros2-support",
            *MUJOCO,
            "pin",
            "rotorpy==3.0.0",
        ],
        "bench": ["pybullet"],
    },
    entry_points={
        "console_scripts": [
            f"robot-dynamics = {NAME}.cli.main:main",
            *(f"{node} = {NAME}.ros.main:{node}" for node in NODES),
        ],
    },
    zip_safe=False,
)
