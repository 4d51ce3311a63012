version: 1
description: A Go2-sized quadruped stands still until you steer it with the cmd_vel and gait topics
model: {type: quadruped_srb, preset: go2}
reference: {type: cmd_vel}
duration: 600
expect:
  height_error: {min: -0.02, max: 0.02}
