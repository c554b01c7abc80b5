"""The whole agent and `quickthorn flows` beside softflowd, nfpcapd and NFStream, on the same files in one run.

    python benchmarks/agent.py [--packets N] [--real LABELS] [--model BUNDLE]

Each figure is the least CPU time (user and system, children included) of several interleaved runs, less that of the
same command on a file of one packet. softflowd sends its export to a socket on loopback that this script holds.
"""

import argparse
import itertools
import os
import resource
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from peers import environment, print_table

from quickthorn.sources.capture import read_packets
from quickthorn.synthetic import flood, mixed, write_capture
from quickthorn_compile.labels import read_labels

QUICKTHORN = [sys.executable, "-m", "quickthorn"]
NFSTREAM = """
import sys
from nfstream import NFStreamer
if __name__ == "__main__":
    NFStreamer(source=sys.argv[1], statistical_analysis=True, n_dissections=0, n_meters=1).to_csv(sys.argv[2])
"""
NFSTREAM_PACKETS = 100_000  # it needs minutes and gigabytes for more
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def commands(capture, scratch, port, extra_model):
    run = [*QUICKTHORN, "run", "-r", capture]
    found = {"quickthorn run": run}
    if extra_model:
        found["quickthorn run, two bundles"] = [*run, "--model", "default", "--model", extra_model]
    found["quickthorn flows"] = [*QUICKTHORN, "flows", "-r", capture, "-o", scratch / "flows.csv"]
    export = ["-v", "10", "-b", "-n", f"127.0.0.1:{port}", "-p", scratch / "pid", "-c", "none"]
    found["softflowd"] = ["softflowd", "-d", "-r", capture, "-m", "65536", *export]
    found["nfpcapd"] = ["nfpcapd", "-r", capture, "-w", scratch]
    return found


def cost(command):
    """CPU seconds and peak MB. GNU time starts the command, since a child of ours would inherit our peak."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    timed = ["time", "-f", "%M", *map(str, command)]
    done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=ENVIRONMENT, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, int(done.stderr.split()[-1]) * 1024 / 1e6


def least_costs(named_commands, runs):
    costs = [{name: cost(command) for name, command in named_commands.items()} for _ in range(runs)]
    return {name: (min(run[name][0] for run in costs), max(run[name][1] for run in costs)) for name in named_commands}


def real_traffic(labels, count):
    """The busy benign captures, one after another, again and again until there are enough packets."""
    files = [file for file in read_labels(labels) if not file.attacks and file.network != "fit-iot-2021"]
    now_s = 1.7e9
    for file in itertools.cycle(files):
        packets = read_packets(file.path)[:count]
        # Some captures have gaps of years, which peers that write a file per interval would not survive.
        packets["time_ns"] = int(now_s * 1e9) + np.cumsum(np.diff(packets["time_ns"], prepend=0).clip(0, 10**9))
        now_s = packets["time_ns"][-1] / 1e9
        yield packets
        count -= len(packets)
        if not count:
            return


def wall_seconds(command):
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, env=ENVIRONMENT, check=True)
    return time.perf_counter() - began


def compare(workloads, options, scratch, port):
    capture, empty = scratch / "capture.pcap", scratch / "one.pcap"
    write_capture(empty, mixed(1))
    nfstream = [environment("nfstream", "nfstream==6.6.0"), "-c", NFSTREAM]
    peer = {"NFStream": [*nfstream, capture, scratch / "nfstream.csv"]}
    idle = commands(empty, scratch, port, options.model) | {"NFStream": [*nfstream, empty, scratch / "nfstream.csv"]}
    start_up = least_costs(idle, 3)
    rows = {name: [name] for name in idle}
    for make, headers_only in workloads.values():
        for count, named in (
            (options.packets, commands(capture, scratch, port, options.model)),
            (NFSTREAM_PACKETS, peer),
        ):
            write_capture(capture, make(count), headers_only=headers_only)
            for name, (cpu_s, peak_mb) in least_costs(named, 1 if named is peer else options.runs).items():
                rows[name].append(f"{count / (cpu_s - start_up[name][0]) / 1e6:.3g} M, {peak_mb:.0f} MB")
    print_table(f"Packets per CPU-second and peak memory, {options.packets:,} packets", ["", *workloads], rows.values())
    waits = {"quickthorn --help": [*QUICKTHORN, "--help"], "quickthorn run, one packet": idle["quickthorn run"]}
    rows = [[name, f"{min(wall_seconds(command) for _ in range(7)):.3f}"] for name, command in waits.items()]
    print_table("Start to exit", ["", "seconds"], rows)


def memory_at_scale(options, scratch):
    rows = []
    for make in (mixed, flood):
        write_capture(scratch / "capture.pcap", make(10 * options.packets), headers_only=True)
        rows.append([make.__name__, f"{cost([*QUICKTHORN, 'run', '-r', scratch / 'capture.pcap'])[1]:.0f}"])
    print_table(f"Peak memory of `quickthorn run`, {10 * options.packets:,} packets", ["", "MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--packets", type=int, default=2_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--real", type=Path, metavar="LABELS", help="also time the benign captures of this labels file")
    parser.add_argument("--model", metavar="BUNDLE", help="also time the agent with this bundle beside the default")
    options = parser.parse_args()
    if missing := [name for name in ("softflowd", "nfpcapd", "time") if not shutil.which(name)]:
        sys.exit(f"{', '.join(missing)} not found: install Debian's softflowd, nfdump and time")
    workloads = {"mixed": (mixed, True), "mixed, whole frames": (mixed, False), "flood": (flood, True)}
    if options.real:
        workloads["real"] = (lambda count: real_traffic(options.real, count), True)
    with TemporaryDirectory() as scratch, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        compare(workloads, options, Path(scratch), sink.getsockname()[1])
        memory_at_scale(options, Path(scratch))


if __name__ == "__main__":
    main()
