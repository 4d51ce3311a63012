"""Force-torque and contact sensors on real rclpy and DDS."""

import numpy as np
import pytest
from probe import seconds

# A slab of 3 kg falls 0.2 m, with 1 kg on a fixed joint above it.
URDF = """<robot name="slab">
  <link name="slab"><inertial><mass value="3"/><inertia ixx="0.1" iyy="0.1" izz="0.1"/></inertial>
    <collision><geometry><box size="0.4 0.4 0.1"/></geometry></collision></link>
  <link name="load"><inertial><mass value="1"/><inertia ixx="0.1" iyy="0.1" izz="0.1"/></inertial>
  </link>
  <joint name="cell" type="fixed"><parent link="slab"/><child link="load"/></joint>
</robot>"""
SCENARIO = """model: {type: urdf, path: slab.urdf, floating: true}
initial: {position: [0, 0, 0.25]}
sensors:
  cell: {type: force_torque, joint: cell, rate: 100, std: 0, position: [0.1, 0, 0]}
  sole: {type: contact, link: slab, std: 0}
controller: none
duration: 1
"""


def test_a_subscriber_reads_the_fall_and_then_the_weights(run, probe, tmp_path):
    from rclpy.qos import qos_profile_sensor_data

    (tmp_path / "slab.urdf").write_text(URDF)
    (path := tmp_path / "slab.yaml").write_text(SCENARIO)
    kind = "geometry_msgs/WrenchStamped"
    loads, touches = (
        probe.listen("wrench", kind, qos_profile_sensor_data),
        probe.listen("contact", kind),
    )
    program = run(str(path))
    probe.until(lambda: all(m and seconds(m[-1].header.stamp) > 0.8 for m in (loads, touches)))
    load, touch = loads[-1], touches[-1]
    assert (load.header.frame_id, touch.header.frame_id) == ("cell_frame", "slab")
    found = load.wrench.force.z, load.wrench.torque.y, touch.wrench.force.z
    assert found == pytest.approx((-9.81, -0.981, 4 * 9.81), abs=1e-3)

    sole = program.wait().log().measurements["sole"]
    landing = sole["time"][sole["touching"].argmax()]
    assert landing == pytest.approx(np.sqrt(2 * 0.2 / 9.81), abs=0.011)
    assert all(
        bool(m.wrench.force.z) == (seconds(m.header.stamp) > landing - 1e-6) for m in touches
    )
