"""Flow records per CPU-second: the decoder beside other Python libraries, and the whole agent beside nfcapd.

The records are softflowd's IPFIX export of synthetic traffic, sent over loopback.
"""

import json
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from peers import environment, print_table

from quickthorn.ipfix.decoder import Decoder
from quickthorn.synthetic import flood, mixed, write_capture

RECORDS = 1_000_000
RECORDS_PER_S = 100_000
PEERS = {
    "netflume": "from netflume import Decoder; d = Decoder(); read = lambda data: len(d.flows(data, '127.0.0.1'))",
    "netflow": "import netflow as n; t = dict(netflow={}, ipfix={}); read = lambda d: len(n.parse_packet(d, t).flows)",
}
TIMED = """
import pickle, sys, time
datagrams = pickle.load(open(sys.argv[1], "rb"))[:1000]
began_s = time.process_time()
print(sum(map(read, datagrams)) / (time.process_time() - began_s))
"""


def export(packets, folder: Path) -> list[bytes]:
    write_capture(folder / "a.pcap", packets, headers_only=True)
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8 << 20)
        listener.settimeout(0.5)
        program = shutil.which("softflowd") or "/usr/sbin/softflowd"
        options = f"-d -r a.pcap -m 65536 -v 10 -n 127.0.0.1:{listener.getsockname()[1]} -p pid -c none".split()
        exporter = subprocess.Popen(
            [program, *options], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        datagrams = []
        while True:
            try:
                datagrams.append(listener.recv(65535))
            except TimeoutError:
                if exporter.poll() is not None:
                    return datagrams


def decode(datagrams: list[bytes]) -> tuple[int, float]:
    decoder, began_s = Decoder(), time.process_time()
    for datagram in datagrams:
        decoder.receive(datagram, ("127.0.0.1", 1), 0)
        if decoder.full:
            decoder.take()
    decoder.take()
    return decoder.counts["flow_records"], time.process_time() - began_s


def feed(command: list[str], datagrams: list[bytes], per_datagram: float) -> tuple[float, float]:
    """The CPU time of a collector, start-up included, and how many records it was sent. {port} is filled in."""
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        process = psutil.Popen(
            [word.format(port=port) for word in command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        while not any(each.laddr.port == port for each in process.net_connections("udp")):
            time.sleep(0.05)
        time.sleep(1)
        count, began_s = round(RECORDS / per_datagram), time.monotonic()
        for number in range(count):
            sender.sendto(datagrams[number % len(datagrams)], ("127.0.0.1", port))
            if number % 16 == 0:
                time.sleep(max(began_s + number * per_datagram / RECORDS_PER_S - time.monotonic(), 0))
    time.sleep(1)
    cpu_s = sum(process.cpu_times()[:2])
    process.send_signal(signal.SIGTERM)
    errors = process.communicate()[1]
    if process.returncode:
        sys.exit(errors.decode())
    return cpu_s, count * per_datagram


def measure(packets, folder: Path) -> dict[str, str]:
    datagrams = export(packets, folder)
    records, decode_s = decode(datagrams)
    rates = {"decoding: Quickthorn": records / decode_s}
    (folder / "datagrams").write_bytes(pickle.dumps(datagrams))
    for name, setup in PEERS.items():
        command = [environment("collectors", *PEERS), "-c", setup + TIMED, folder / "datagrams"]
        rates[f"decoding: {name}"] = float(subprocess.run(command, capture_output=True, check=True).stdout)
    ours = f"-m quickthorn run --ipfix {{port}} --state-dir {folder} --summary {folder}/summary.json".split()
    feed([sys.executable, *ours], datagrams, records / len(datagrams))
    summary = json.loads((folder / "summary.json").read_text())
    rates["`run --ipfix`: socket to alerts"] = summary["flow_records"] / summary["cpu_seconds"]
    if shutil.which("nfcapd"):
        command = ["nfcapd", "-b", "127.0.0.1", "-p", "{port}", "-B", "8000000", "-w", str(folder)]
        cpu_s, sent = feed(command, datagrams, records / len(datagrams))
        rates["nfcapd: socket to file, no detection"] = sent / cpu_s
    return {name: f"{rate:,.0f}" for name, rate in rates.items()} | {
        "`run --ipfix`: datagrams dropped": f"{summary['dropped_datagrams']:,}",
        "`run --ipfix`: peak memory, MB": f"{summary['peak_rss_bytes'] / 1e6:.0f}",
    }


def main() -> None:
    columns = []
    for packets in (mixed(1_000_000), flood(200_000)):
        with TemporaryDirectory() as folder:
            columns.append(measure(packets, Path(folder)))
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    print_table("Flow records per CPU-second", ("", "Mixed", "Flood"), rows)


if __name__ == "__main__":
    main()
