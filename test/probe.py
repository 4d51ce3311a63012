"""A real rclpy node that tests use to listen to a run and to poke it."""

import time

from robot_dynamics.ros.environment import message_type

PATIENCE = 300.0  # [s]; a passing test never waits this long, even at a load of 5 a core


def seconds(stamp):
    return stamp.sec + 1e-9 * stamp.nanosec


class Probe:
    def __init__(self, domain):
        import rclpy
        from rclpy.executors import SingleThreadedExecutor

        self._context = rclpy.Context()
        self._context.init(domain_id=domain)
        self.node = rclpy.create_node("probe", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.shutdown()

    def listen(self, topic, kind, quality=400):
        """Return a list that fills with the topic's messages while the probe waits."""
        heard = []
        self.node.create_subscription(message_type(kind), topic, heard.append, quality)
        return heard

    def until(self, condition, what="a condition"):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            self._executor.spin_once(0.02)
        return result

    def reach(self, time, topic="ground_truth/odom", kind="nav_msgs/Odometry"):
        """Listen to a topic until its stamps reach a time [s], and return the list that fills."""
        heard = self.listen(topic, kind)
        self.until(lambda: heard and seconds(heard[-1].header.stamp) >= time, f"t = {time}")
        return heard

    def publish(self, topic, message, subscribers):
        publisher = self.node.create_publisher(type(message), topic, 10)
        self.until(lambda: publisher.get_subscription_count() >= subscribers, f"readers of {topic}")
        publisher.publish(message)
        return publisher

    def call(self, service, kind, **fields):
        client = self.node.create_client(message_type(kind), service)
        self.until(client.service_is_ready, service)
        answer = client.call_async(message_type(kind).Request(**fields))
        self.until(answer.done, f"an answer from {service}")
        return answer.result()

    def set_parameter(self, node, name, value):
        from rclpy.parameter import Parameter

        changes = [Parameter(name, value=value).to_parameter_msg()]
        kind = "rcl_interfaces/srv/SetParameters"
        return self.call(f"{node}/set_parameters", kind, parameters=changes).results[0]


def diagnosed(diagnostics, node, key):
    """Return the latest count that a node's diagnostics give for a key, or 0."""
    values = [
        float(pair.value)
        for array in diagnostics
        for status in array.status
        for pair in status.values
        if (status.name, pair.key) == (node, key)
    ]
    return values[-1] if values else 0
