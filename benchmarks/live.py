"""The highest packet rate that a live agent holds with no drop, on a whole core and on a quarter of one. Needs root.

    python benchmarks/live.py

One namespace sends small datagrams to a socket in another, for a few seconds at each rate. Neither has a route out.
For a quarter of a core, the agent is stopped for 15 ms of every 20.
"""

import json
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from peers import ROOT, print_table

sys.path.insert(0, str(ROOT))
from tests.support.agent import running_agent
from tests.support.namespaces import Network

RATES_PER_S = (50_000, 100_000, 200_000, 400_000, 800_000, 1_600_000)
SECONDS = 3
UDP_SEGMENT, PAYLOAD_BYTES, BURST = 103, 64, 50
GATEWAY = ("192.168.77.1", 9000)


def send(device, per_s):
    """Returns the rate reached. The kernel cuts each write into BURST datagrams before they reach the link."""
    with device.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, PAYLOAD_BYTES)
        sender.connect(GATEWAY)
        sent, began = 0, time.perf_counter()
        while (elapsed_s := time.perf_counter() - began) < SECONDS:
            if sent < per_s * elapsed_s:
                sent += sender.send(bytes(PAYLOAD_BYTES * BURST)) // PAYLOAD_BYTES
            else:
                time.sleep(0.0002)
    return sent / elapsed_s


def throttle(process, done):
    while not done.is_set():
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.015)
        process.send_signal(signal.SIGCONT)
        time.sleep(0.005)


def trial(gateway, device, per_s, quarter):
    with TemporaryDirectory() as scratch:
        summary = Path(scratch, "summary.json")
        with running_agent(Path(scratch), "-i", "eth0", "--summary", summary, namespace=gateway) as agent:
            agent.wait_for_log("Watching")
            done = threading.Event()
            with ThreadPoolExecutor(1) as pool:
                if quarter:
                    pool.submit(throttle, agent.process, done)
                try:
                    reached = send(device, per_s)
                finally:
                    done.set()
            time.sleep(0.5)
            agent.stop()
        return reached, json.loads(summary.read_text())


def main():
    rows = []
    with Network() as network:
        gateway, device = network.pair()
        device.run("ethtool", "-K", "eth0", "tx-udp-segmentation", "off")
        with gateway.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sink:
            sink.bind(GATEWAY)
            for per_s in RATES_PER_S:
                for quarter in (False, True):
                    reached, summary = trial(gateway, device, per_s, quarter)
                    figures = reached, summary["packets"], summary["dropped_packets"], summary["peak_rss_bytes"] / 1e6
                    rows.append(["a quarter" if quarter else "whole", *(f"{figure:,.0f}" for figure in figures)])
    print_table(
        "Live capture", ["Core", "Packets/s sent", "Captured", "Dropped", "Peak MB"], sorted(rows, key=itemgetter(0))
    )


if __name__ == "__main__":
    main()
