"""Small networks of network namespaces, with no route out. Needs root."""

import ctypes
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNET = 0x40000000


def _enter(file):
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


class Namespace:
    def __init__(self, label):
        self.name = f"qt-{label}-{uuid.uuid4().hex[:8]}"
        self.processes = []
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        self.ip("link set lo up")

    def ip(self, *commands):
        """Run `ip` commands, each given as one string."""
        subprocess.run(["ip", "-n", self.name, "-batch", "-"], input="\n".join(commands), text=True, check=True)

    def run(self, *command, **options):
        """Run a program to its end, and return its output."""
        prefixed = ["ip", "netns", "exec", self.name, *map(str, command)]
        return subprocess.run(prefixed, stdout=subprocess.PIPE, text=True, check=True, timeout=60, **options).stdout

    def popen(self, *command, **options):
        """Start a program, which is killed with the network at the latest. Its pid is the program's own."""
        self.processes.append(subprocess.Popen(["ip", "netns", "exec", self.name, *map(str, command)], **options))
        return self.processes[-1]

    @contextmanager
    def entered(self):
        """Sockets, threads and processes that this thread makes meanwhile live in the namespace."""
        with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", self.name).open() as there:
            _enter(there)
            try:
                yield
            finally:
                _enter(home)

    def sweep(self, target, ports=range(1, 401), per_s=400):
        """Try to connect to each port of another test host."""
        with self.entered():
            for port in ports:
                with socket.socket() as probe:
                    probe.setblocking(False)
                    probe.connect_ex((target, port))
                time.sleep(1 / per_s)

    def delete(self):
        for process in self.processes:
            process.kill()
            process.wait()
        subprocess.run(["ip", "netns", "delete", self.name], check=True)


class Network:
    """A context manager that removes its namespaces, and ends what runs in them."""

    def __init__(self):
        self._namespaces = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for namespace in self._namespaces:
            namespace.delete()

    def host(self, label):
        self._namespaces.append(Namespace(label))
        return self._namespaces[-1]

    def link(self, one, other):
        """Join two ends with a veth pair. An end is (namespace, interface, address/prefix or None)."""
        one[0].ip(f"link add name {one[1]} type veth peer name {other[1]} netns {other[0].name}")
        for namespace, interface, address in (one, other):
            if address:
                namespace.ip(f"address add {address} dev {interface}" + (" nodad" if ":" in address else ""))
            namespace.ip(f"link set dev {interface} up")

    def pair(self):
        """A gateway (192.168.77.1) and a device (192.168.77.40), each on its eth0."""
        gateway, device = self.host("gateway"), self.host("device")
        self.link((gateway, "eth0", "192.168.77.1/24"), (device, "eth0", "192.168.77.40/24"))
        return gateway, device

    def home(self):
        """A router that bridges two devices on br0 (192.168.77.1, .40, .41), and does NAT on wan (198.51.100.2)
        towards an outside host (198.51.100.1). Returns the router, the two devices and the outside host."""
        router, first, second, outside = map(self.host, ("router", "first", "second", "outside"))
        router.ip("link add name br0 type bridge", "address add 192.168.77.1/24 dev br0", "link set br0 up")
        for number, device in enumerate((first, second)):
            self.link((router, f"lan{number}", None), (device, "eth0", f"192.168.77.{40 + number}/24"))
            router.ip(f"link set lan{number} master br0")
            device.ip("route add 198.51.100.0/24 via 192.168.77.1")
        self.link((router, "wan", "198.51.100.2/24"), (outside, "eth0", "198.51.100.1/24"))
        with router.entered():
            Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        chain = 'chain out { type nat hook postrouting priority srcnat; oifname "wan" masquerade; }'
        router.run("nft", "-f", "-", input=f"table ip nat {{\n{chain}\n}}\n")
        return router, first, second, outside
