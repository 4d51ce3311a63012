"""Actuators: from an input to a torque on a joint, or a wrench on a frame."""
