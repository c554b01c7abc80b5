"""Builds a small network on Open vSwitch, shows both stages stop a port scan, and removes it all. Needs root.

Run it from the top of the checkout: python -m tools.sdn_demo
"""

import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.broker import wait_for
from tests.support.testbed import CAMERA, LAPTOP, SERVER, Testbed, Transfer, reaches, start_scan

PROGRAMS = {"ovs-vswitchd": "openvswitch-switch", "mosquitto": "mosquitto", "ethtool": "ethtool", "ip": "iproute2"}


def show(bed: Testbed) -> bool:
    transfer = Transfer(bed)
    print(f"The laptop ({LAPTOP}) uploads to the server ({SERVER}). The camera ({CAMERA}) starts to scan it.\n")
    began_s, scan = time.monotonic(), start_scan(bed)
    for topic, words in (
        ("/diversions", "stage 1 diverts suspect traffic for {suspect[dest_ip]} to the edge agent"),
        ("/alerts", "stage 2 publishes a {kind}: {summary}"),
        ("/verdicts", "the edge agent signs its verdict"),
        ("/blocks", "the controller has {action} {address} at {mac}"),
    ):
        wait_for(lambda topic=topic: bed.bus.json(topic), explain=lambda: bed.controller.log() + bed.edge.log())
        message = next(each for each in bed.bus.messages if each.topic.endswith(topic))
        print(f"{message.timestamp - began_s:5.1f} s  {words.format(**bed.bus.json(topic)[0])}")
    scan.join()
    print("\nThe switch's drop rules:", *bed.rules("drop"), sep="\n  ")
    is_stopped, is_whole = not reaches(bed, "camera"), transfer.finish()
    print(f"\nThe camera {'no longer' if is_stopped else 'still'} reaches the server.")
    print(f"Of the laptop's {transfer.sent_bytes:,} bytes, {transfer.received_bytes:,} arrived.")
    return is_stopped and is_whole


def main() -> None:
    if os.geteuid():
        sys.exit("Network namespaces need root: run this with sudo")
    path = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [package for program, package in PROGRAMS.items() if not shutil.which(program, path=path)]:
        sys.exit(f"Install these first: {' '.join(missing)}")
    print("Starting Open vSwitch, Mosquitto, the controller and the edge agent in network namespaces ...")
    with TemporaryDirectory() as folder, Testbed(Path(folder)) as bed:
        worked = show(bed)
    print("The namespaces are removed.")
    sys.exit(not worked)


if __name__ == "__main__":
    main()
