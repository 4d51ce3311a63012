version: 1
description: A digital twin detects that an arm's elbow friction doubles, and that it later returns to normal
model: {type: urdf, path: ../robots/arm.urdf}
reference: {type: sweep}
twin: true
events:
  - {at: 8, parameters: {joint_friction: {elbow: 0.6}}}
  - {at: 14, parameters: {joint_friction: {elbow: 0.3}}}
duration: 20
expect:
  twin_alarms: {min: 1, max: 1}
  twin_alarm_time: {min: 8, max: 10}
  twin_alarms_final: {max: 0}
