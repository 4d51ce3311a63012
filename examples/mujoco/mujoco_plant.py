"""A quadruped URDF in MuJoCo, as a ROS 2 node. It imports nothing of robot_dynamics.

    robot-dynamics run examples/mujoco/stack.yaml --lockstep --set model.path=go2.urdf
    python examples/mujoco/mujoco_plant.py go2.urdf

It publishes a noisy `imu` and `joint_states`, takes `cmd_torques` as ros2_control's effort
controller does, and calls `enable`. It waits for each answer, so a busy machine only slows it down.
"""

import argparse
import json
import time
from xml.etree import ElementTree

import mujoco
import numpy as np
import rclpy
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState, MultiDOFJointState
from std_msgs.msg import Float64MultiArray
from std_srvs.srv import SetBool

STEPS, STEP = 4, 0.001  # between two samples, and [s]
PLAN_AGE = 0.03  # [s] after which the MPC's next plan is due
PATIENCE = 2.0  # [s] to wait for an answer


def load(path):
    """Return the robot on a floor, with a torque motor in each joint and an IMU on its base."""
    root = ElementTree.parse(path).getroot()
    for link in root.iter("link"):
        for visual in link.findall("visual"):
            link.remove(visual)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, encoding="unicode"))
    for joint in spec.joints:
        joint.armature = 0.005  # A rotor, which the URDF and the controller know nothing of.
        motor = spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_motor()
    for geom in spec.geoms:
        geom.conaffinity = 0
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    base = spec.worldbody.first_body()
    base.add_freejoint()
    base.add_site(name="imu")
    for kind in (mujoco.mjtSensor.mjSENS_GYRO, mujoco.mjtSensor.mjSENS_ACCELEROMETER):
        spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="imu")
    spec.option.timestep, spec.option.cone = STEP, mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.impratio = 100
    return spec.compile()


class Plant:
    def __init__(self, node, path):
        self.node, self.model = node, load(path)
        self.data, self.random = mujoco.MjData(self.model), np.random.default_rng(0)
        self.names = [self.model.joint(i).name for i in range(1, self.model.njnt)]
        self.answered, self.planned = False, 0.0
        self.imu = node.create_publisher(Imu, "imu", 10)
        self.joints = node.create_publisher(JointState, "joint_states", 10)
        self.clock = node.create_publisher(Clock, "/clock", 10)
        node.create_subscription(Float64MultiArray, "cmd_torques", self.take_torques, 10)
        node.create_subscription(MultiDOFJointState, "foot_forces", self.note_plan, 10)

        # It is dropped, limp, with its legs bent, and so starts on its belly.
        self.data.qpos[2] = 0.3
        self.data.qpos[7:] = np.clip(np.tile((0, 1.2, -2.5), 4), *self.model.jnt_range[1:].T)
        mujoco.mj_step(self.model, self.data, 1500)

    def take_torques(self, message):
        self.data.ctrl[:], self.answered = message.data, True

    def note_plan(self, message):
        self.planned = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec

    def publish(self):
        data, noise, clock = self.data, self.random.normal, Clock()
        clock.clock.sec, clock.clock.nanosec = divmod(round(1e3 * data.time) * 10**6, 10**9)
        joints, imu = JointState(name=self.names), Imu()
        joints.header.stamp = imu.header.stamp = clock.clock
        joints.position = noise(data.qpos[7:], 1e-3).tolist()
        joints.velocity = noise(data.qvel[6:], 0.02).tolist()
        w, a = imu.angular_velocity, imu.linear_acceleration
        w.x, w.y, w.z = noise(data.sensordata[:3], 0.005).tolist()
        a.x, a.y, a.z = noise(data.sensordata[3:], 0.05).tolist()
        imu.orientation_covariance[0] = -1
        self.clock.publish(clock)
        self.joints.publish(joints)
        self.imu.publish(imu)

    def run(self, seconds):
        """Return the base's position at each sample."""
        path, began = [], time.monotonic()
        while len(path) * STEPS * STEP < seconds:
            self.answered = False
            self.publish()
            deadline, due = time.monotonic() + PATIENCE, began + len(path) * STEPS * STEP
            while (now := time.monotonic()) < deadline:
                if self.answered and self.planned > self.data.time - PLAN_AGE and now > due:
                    break
                rclpy.spin_once(self.node, timeout_sec=0.001)
            mujoco.mj_step(self.model, self.data, STEPS)
            mujoco.mj_forward(self.model, self.data)  # So that the IMU is of this moment.
            path.append(self.data.qpos[:3].copy())
        return np.array(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("urdf")
    parser.add_argument("--seconds", type=float, default=10.0)
    arguments = parser.parse_args()
    rclpy.init()
    node = rclpy.create_node("mujoco_plant")
    plant, enable = Plant(node, arguments.urdf), node.create_client(SetBool, "enable")

    def switch(on):
        enable.wait_for_service()
        rclpy.spin_until_future_complete(node, enable.call_async(SetBool.Request(data=on)))

    while not all(map(node.count_publishers, ("cmd_torques", "foot_forces", "odometry/filtered"))):
        rclpy.spin_once(node, timeout_sec=0.1)
    switch(True)
    path = plant.run(arguments.seconds)
    switch(False)
    half = path[len(path) // 2 :]
    speed = np.linalg.norm(half[-1] - half[0]) / ((len(half) - 1) * STEPS * STEP)
    print(json.dumps({"speed": speed, "lowest": half[:, 2].min()}))


if __name__ == "__main__":
    main()
