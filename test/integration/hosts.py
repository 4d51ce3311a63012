"""Two hosts on one machine: network namespaces, joined by a wire that loses and delays packets.

The wire is a thread between two TUN devices, so it needs neither root nor the kernel's netem.
Run as a program, this file sets up the namespace that it is in, and then becomes a command.
"""

import collections
import fcntl
import os
import random
import select
import socket
import struct
import sys
import threading
import time

ADDRESSES = "10.99.0.1", "10.99.0.2"
# From linux/if_tun.h, linux/if.h and linux/sockios.h.
TUNSETIFF, IFF_TUN, IFF_NO_PI, IFF_UP = 0x400454CA, 0x0001, 0x1000, 0x1
SIOCSIFFLAGS, SIOCSIFADDR, SIOCSIFNETMASK = 0x8914, 0x8916, 0x891C


class Wire:
    """`loss` is the share of packets lost, and `delay` [s] holds in each direction."""

    def __init__(self, loss, delay):
        self.loss, self.delay, self.carried, self.lost = loss, delay, 0, 0
        self._plugs = [socket.socketpair() for _ in ADDRESSES]
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._carry)
        self._thread.start()

    def host(self, index):
        """Return the options that start a Program on this host."""
        plug = self._plugs[index][1].fileno()
        inside = sys.executable, __file__, *ADDRESSES[:: -1 if index else 1], plug
        return {"under": ("unshare", "--map-root-user", "--net", *inside), "pass_fds": (plug,)}

    def close(self):
        self._closed.set()
        self._thread.join()
        for pair in self._plugs:
            for end in pair:
                end.close()

    def _carry(self):
        plugs, devices = [ours for ours, _ in self._plugs], []
        luck, under_way = random.Random(0), collections.deque()
        while not self._closed.is_set():
            wait = max(0.0, under_way[0][0] - time.monotonic()) if under_way else 0.05
            for ready in select.select([*plugs, *devices], [], [], wait)[0]:
                if ready in plugs:
                    devices += socket.recv_fds(ready, 1, 1)[1]
                    continue
                packet = os.read(ready, 65536)
                if luck.random() < self.loss:
                    self.lost += 1
                else:
                    due = time.monotonic() + self.delay
                    under_way += [(due, device, packet) for device in devices if device != ready]
            while under_way and under_way[0][0] <= time.monotonic():
                os.write(*under_way.popleft()[1:])
                self.carried += 1
        for device in devices:
            os.close(device)


def become_a_host(address, other, plug, *command):
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
    with socket.socket() as control:
        for request, value in ((SIOCSIFADDR, address), (SIOCSIFNETMASK, "255.255.255.0")):
            words = b"wire", socket.AF_INET, socket.inet_aton(value)
            fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", *words))
        for name in (b"lo", b"wire"):
            fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", name, IFF_UP))
    with socket.socket(fileno=int(plug)) as ours:
        socket.send_fds(ours, [b"."], [device])
    os.execvpe(command[0], command, os.environ | {"ROS_STATIC_PEERS": other})


if __name__ == "__main__":
    become_a_host(*sys.argv[1:])
