from setuptools import setup

setup(
    name="my_controller",
    version="0.1.0",
    packages=["my_controller"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/my_controller"]),
        ("share/my_controller", ["package.xml", "launch/fly.launch.py", "config/circle.yaml"]),
    ],
    extras_require={"test": ["pytest"]},
    entry_points={"console_scripts": ["pd_controller = my_controller.pd_controller:main"]},
)
