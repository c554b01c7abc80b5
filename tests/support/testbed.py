"""Both stages on a real Open vSwitch, in network namespaces with no route out. Needs root.

camera 192.168.77.40 ─┐            ┌─ port 9: the edge agent
laptop 192.168.77.41 ─┼─ switch ───┤
server 192.168.77.10 ─┘            └─ loopback: the controller, IPFIX and Mosquitto
"""

import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress

from quickthorn.fleet.key_files import create_key
from tests.support.agent import RunningAgent
from tests.support.broker import Broker, wait_for
from tests.support.namespaces import Network

HOSTS = {"camera": 40, "laptop": 41, "server": 10}
CAMERA, LAPTOP, SERVER = (f"192.168.77.{number}" for number in HOSTS.values())
EDGE_PORT = 9
CONTROLLER = """\
gateway: lab
mqtt: {{url: "{url}"}}
home_networks: [192.168.77.0/24, "fd77::/64"]
controller:
  edge_port: {port}
  edge_keys: ["{key}"]
  state_dir: controller-state
  routers: []
{more}
"""
EDGE = """\
gateway: edge
mqtt: {{url: "{url}"}}
interfaces: [tap]
edge: {{key_file: edge.key}}
"""


class Testbed(ExitStack):
    """`more` is added to the controller's config, right after its `controller` section."""

    __test__ = False

    def __init__(self, folder, more="blocking: true"):
        super().__init__()
        self.folder, self._more = folder, more
        folders = dict.fromkeys(("OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"), str(folder))
        self._environment = os.environ | folders | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._build()
            undo.pop_all()
        return self

    def ovs(self, *command):
        return self.switch.run(*command, env=self._environment)

    def rules(self, action=""):
        lines = self.ovs("ovs-ofctl", "-O", "OpenFlow13", "--no-names", "dump-flows", "br0").splitlines()[1:]
        return [line.strip() for line in lines if f"actions={action}" in line]

    def start_controller(self):
        self.controller = self._start("controller", "controller", "-c", self.folder / "controller.yaml")
        self.controller.wait_for_log("Listening")

    def start_edge(self):
        self.edge = self._start("edge", "run", "-c", self.folder / "edge.yaml", "--state-dir", self.folder / "state")
        self.edge.wait_for(lambda: self.bus.payloads("edge/status")[-1:] == [b"online"])

    def _build(self):
        network = self.enter_context(Network())
        self.switch = network.host("switch")
        self.broker = self.enter_context(Broker(self.folder, namespace=self.switch))
        self.key = create_key(self.folder / "edge.key")
        fields = {"url": self.broker.url, "port": EDGE_PORT, "key": self.key.public, "more": self._more}
        (self.folder / "controller.yaml").write_text(CONTROLLER.format(**fields))
        (self.folder / "edge.yaml").write_text(EDGE.format(**fields))
        self.bus = self.broker.subscribe()
        network.link((self.switch, "edge", None), (self.switch, "tap", None))
        self.start_edge()
        self.start_controller()
        self.hosts = {name: network.host(name) for name in HOSTS}
        for name, host in self.hosts.items():
            network.link((self.switch, name, None), (host, "eth0", f"192.168.77.{HOSTS[name]}/24"))
            host.ip(f"address add fd77::{HOSTS[name]}/64 dev eth0 nodad")
            host.run("ethtool", "-K", "eth0", "tx", "off", env=self._environment)  # a userspace switch adds no checksum
        self._start_switch()
        self.controller.wait_for_log("is connected")
        self.controller.wait_for_log("Connected to")

    def _start_switch(self):
        database, quiet = self.folder / "conf.db", {"env": self._environment, "stderr": subprocess.DEVNULL}
        self.ovs("ovsdb-tool", "create", database)
        self.switch.popen("ovsdb-server", database, f"--remote=punix:{self.folder}/db.sock", **quiet)
        wait_for((self.folder / "db.sock").exists)
        self.switch.popen("ovs-vswitchd", "--pidfile", "--log-file", **quiet)
        commands = [
            "init",
            "add-br br0",
            "set bridge br0 datapath_type=netdev protocols=OpenFlow13 ipfix=@out controller=@main",
            '--id=@main create controller target="tcp:127.0.0.1:6653" connection_mode=out-of-band max_backoff=1000',
            '--id=@out create ipfix targets="127.0.0.1:4739" sampling=1 cache_active_timeout=1 cache_max_flows=65536'
            " other_config:enable-output-sampling=false",
            *(f"add-port br0 {name}" for name in HOSTS),
            f"add-port br0 edge -- set interface edge ofport_request={EDGE_PORT}",
        ]
        self.ovs("ovs-vsctl", "--timeout=30", *" -- ".join(commands).split())

    def _start(self, name, *arguments):
        out, err = self.folder / f"{name}.out", self.folder / f"{name}.err"
        with out.open("w") as stdout, err.open("w") as stderr:
            process = self.switch.popen(sys.executable, "-m", "quickthorn", *arguments, stdout=stdout, stderr=stderr)
        return RunningAgent(process, out, err)


class Transfer:
    """The laptop uploads a file to the server at a steady pace, until `finish` or for a minute at most."""

    def __init__(self, bed):
        with bed.hosts["server"].entered():
            listener = socket.create_server((SERVER, 0))
        with listener, bed.hosts["laptop"].entered():
            self._sender = socket.create_connection(listener.getsockname(), 30)
            self._receiver = listener.accept()[0]
        self._receiver.settimeout(30)
        self.sent_bytes = self.received_bytes = 0
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._send, self._receive)]
        for thread in self._threads:
            thread.start()

    def finish(self):
        """Whether all that was sent arrived."""
        self._stop.set()
        for thread in self._threads:
            thread.join()
        return 0 < self.sent_bytes == self.received_bytes

    def _send(self):
        with self._sender:
            for _ in range(3000):
                self._sender.sendall(bytes(8192))
                self.sent_bytes += 8192
                if self._stop.wait(0.02):
                    break

    def _receive(self):
        with self._receiver:
            while data := self._receiver.recv(1 << 16):
                self.received_bytes += len(data)


def start_scan(bed, target=SERVER, ports=1500):
    """The camera tries the server's ports from its own address, 300 a second. Returns the thread."""

    def scan():
        with bed.hosts["camera"].entered():
            began_s = time.monotonic()
            for port in range(1, ports + 1):
                with socket.socket(socket.AF_INET6 if ":" in target else socket.AF_INET) as probe:
                    probe.setblocking(False)
                    probe.connect_ex((target, port))
                    time.sleep(max(began_s + port / 300 - time.monotonic(), 0))

    thread = threading.Thread(target=scan, daemon=True)
    thread.start()
    return thread


def reaches(bed, name, target=SERVER, timeout_s=1):
    """Whether the host gets an answer from the server, which is a refusal."""
    with bed.hosts[name].entered(), suppress(TimeoutError):
        try:
            socket.create_connection((target, 9), timeout_s).close()
        except ConnectionRefusedError:
            return True
    return False
