"""The real agent as a process to watch, and alerts to test the outputs with."""

import json
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import numpy as np

from quickthorn.alert import Alert, Device
from quickthorn.meter.records import ACK, RST
from quickthorn.synthetic.flows import make_flows, merged
from quickthorn.synthetic.hosts import internet, numbered
from quickthorn.synthetic.protocols import tcp_attempts
from tests.support.broker import wait_for

SWEEPS_START_S = 1_777_889_700


class RunningAgent:
    def __init__(self, process, out, err):
        self.process, self._out, self._err = process, out, err

    def log(self):
        return self._err.read_text()

    def alerts(self):
        """Those printed so far."""
        return [json.loads(line) for line in self._out.read_text().split("\n")[:-1]]

    def wait_for_alerts(self, count):
        self.wait_for(lambda: self._out.read_bytes().count(b"\n") >= count)

    def wait_for(self, condition):
        """Gives up at once if the agent has ended."""

        def check():
            running = self.process.poll() is None
            result = condition()
            assert result or running, self.log()
            return result

        return wait_for(check, explain=lambda: f"{self.log()}{self.alerts()[-5:]}")

    def wait_for_log(self, text, times=1):
        self.wait_for(lambda: self.log().count(text) >= times)

    def wait_for_alert(self, **fields):
        def match():
            return next((alert for alert in self.alerts() if fields.items() <= alert.items()), None)

        return self.wait_for(match)

    def stop(self, status=0):
        self.process.terminate()
        assert self.process.wait(30) == status, self.log()
        assert "Traceback" not in self.log()


@contextmanager
def running_agent(folder, *arguments, namespace=None, **options):
    """`quickthorn run`, with its state in the folder. It is killed at the end if it still runs."""
    out, err = folder / "agent.out", folder / "agent.err"
    command = [sys.executable, "-m", "quickthorn", "run", "--state-dir", folder / "state", *arguments]
    with out.open("w") as stdout, err.open("w") as stderr, namespace.entered() if namespace else nullcontext():
        process = subprocess.Popen(list(map(str, command)), **{"stdout": stdout, "stderr": stderr} | options)
    try:
        yield RunningAgent(process, out, err)
    finally:
        process.kill()
        process.wait()


def make_alert(number=0, status="open", **fields):
    defaults = {
        "id": f"{number}-{status}",
        "incident": str(number),
        "status": status,
        "gateway": "pi",
        "time": "2026-05-04T10:15:03.120000+00:00",
        "started": "2026-05-04T10:15:02.004000+00:00",
        "kind": "scan",
        "severity": "medium",
        "score": 0.99,
        "model": "default@3f9c01",
        "src_ip": "192.168.1.40",
        "dest_ip": None,
        "dest_port": 23,
        "proto": "TCP",
        "device": Device("192.168.1.40", "b8:27:eb:00:00:01", "porch-camera", "attacker"),
        "summary": "192.168.1.40 tried port 23 on 212 hosts in 1 s; 2 answered",
        "evidence": {"peers": 212},
    }
    return Alert(**defaults | fields)


def sweeps(first, count):
    """Synthetic packets in which one device after another sweeps port 23, a minute apart."""
    rng, parts = np.random.default_rng(first), []
    for number in range(first, first + count):
        starts_s = SWEEPS_START_S + 60 * number + np.arange(300) / 600
        flows = make_flows(rng, starts_s, numbered("10.0.0.0/8", number + 2), internet(rng, 300), 23)
        parts.append(tcp_attempts(flows, reply=RST | ACK))
    return merged(parts)
