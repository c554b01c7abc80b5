"""`quickthorn run --log`: its speed and memory beside GoAccess, and what a calibrated model finds in published logs.

    python benchmarks/weblog.py DATA_DIR [--lines N] [--only speed detection]

A speed is that of the least CPU time (user and system, start-up included) of several interleaved runs. GoAccess, which
parses and counts but detects nothing, is left out if it is not installed.
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from peers import ROOT, print_table

from quickthorn.model import load_models
from quickthorn.weblog.formats import requests_in

sys.path.append(str(ROOT))
from tests.support import access_logs as logs

QUICKTHORN = [sys.executable, "-m", "quickthorn"]
SCANNERS = ("acunetix", "netsparker", "w3af")
RUNS = 3
CUTS = 40
# A process inherits its parent's peak memory, so the one that is measured is started by a small one.
MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)
sys.exit(bool(status))
"""


def quickthorn(*arguments):
    subprocess.run([*QUICKTHORN, *arguments], check=True, capture_output=True)


def cost(command):
    done = subprocess.run([sys.executable, "-c", MEASURE, *command], check=True, capture_output=True)
    return tuple(map(float, done.stdout.split()))


def repeated(hits, count):
    span_s = max(hit.time_s for hit in hits) - min(hit.time_s for hit in hits) + 1
    for number in range(count):
        lap, place = divmod(number, len(hits))
        yield hits[place]._replace(time_s=hits[place].time_s + lap * span_s)


def caddy_line(hit):
    headers = {"User-Agent": [logs.BROWSER], "Accept": ["*/*"], "Accept-Language": ["en-GB,en;q=0.5"]}
    request = {
        "remote_ip": hit.client,
        "proto": "HTTP/2.0",
        "method": hit.method,
        "uri": hit.target,
        "headers": headers,
    }
    answer = {"duration": 0.002, "size": 512, "status": hit.status, "resp_headers": {"Server": ["Caddy"]}}
    return (
        json.dumps({"level": "info", "ts": hit.time_s, "msg": "handled request", "request": request, **answer}) + "\n"
    )


def nginx_json_line(hit):
    record = {"msec": f"{hit.time_s:.3f}", "remote_addr": hit.client, "request": f"{hit.method} {hit.target} HTTP/1.1"}
    return json.dumps(record | {"status": hit.status, "body_bytes_sent": 512, "http_user_agent": logs.BROWSER}) + "\n"


def workloads(data, count):
    public = logs.hits_of(logs.published(data, "elastic_apache_logs"))
    scanner = logs.hits_of(logs.published(data, "scanner_netsparker"))
    crowd = (
        logs.Hit(logs.START_S + n / 1000, f"10.{n >> 16 & 255}.{n >> 8 & 255}.{n & 255}", f"/x{n}y", 404)
        for n in range(count)
    )
    yield "public site, combined", map(logs.Hit.line, repeated(public, count)), "COMBINED"
    yield "the same, a fifth as long", map(logs.Hit.line, repeated(public, count // 5)), "COMBINED"
    yield "public site, nginx JSON", map(nginx_json_line, repeated(public, count)), None
    yield "public site, Caddy JSON", map(caddy_line, repeated(public, count)), "CADDY"
    yield "a scanner alone", map(logs.Hit.line, repeated(scanner, count)), "COMBINED"
    yield "a new client and path in each line", map(logs.Hit.line, crowd), None


def speed(data, bundle, scratch, count):
    rows, log = [], scratch / "access.log"
    for name, lines, peer_format in workloads(data, count):
        with log.open("w") as file:
            written = sum(bool(file.write(line)) for line in lines)
        commands = [[*QUICKTHORN, "run", "--log", log, "--model", bundle]]
        if peer_format and shutil.which("goaccess"):
            commands.append(["goaccess", log, f"--log-format={peer_format}", "--no-progress", "-o", "json"])
        costs = zip(*([cost(command) for command in commands] for _ in range(RUNS)), strict=True)
        cells = [cell for cpu_s, mb in map(min, costs) for cell in (f"{written / cpu_s:,.0f}", f"{mb:.0f}")]
        rows.append([name, f"{written:,}", *cells, "-", "-"][:6])
    print_table("Lines per CPU-second", ["Log", "Lines", "Quickthorn", "MB", "GoAccess", "MB"], rows)


def first_alert_s(models, hits, start_s):
    alerts = [alert for alert in logs.opened(models, logs.text(hits)) if alert.src_ip == logs.ATTACKER]
    return datetime.fromisoformat(alerts[0].time).timestamp() - start_s if alerts else float("inf")


def detection(data, bundle):
    models, rng = load_models(bundle), random.Random(0)
    rows = []
    for name in ("ait_harrison_access_3", "elastic_apache_logs"):
        lines = logs.published(data, name)
        rows.append([name, f"{len(requests_in(lines)[0]):,}", len(logs.opened(models, lines.decode()))])
    print_table("Calibrated on ait_harrison_access_2", ["Log", "Requests", "Incidents"], rows)
    day = logs.hits_of(logs.published(data, "ait_harrison_access_3"))
    start_s, rows = day[len(day) // 2].time_s, []
    for name in SCANNERS:
        hits = logs.disguised_scan(logs.published(data, f"scanner_{name}"), start_s)
        delays_s = []
        for first in rng.sample(range(len(hits) - 600), CUTS):
            cut = [hit._replace(time_s=start_s + n / 10) for n, hit in enumerate(hits[first : first + 600])]
            delays_s.append(first_alert_s(models, cut, start_s))
        found = [f"{sum(each <= limit for each in delays_s)} of {CUTS}" for limit in (10, 60)]
        rows.append([name, f"{first_alert_s(models, day + hits, start_s):g} s", *found, f"{median(delays_s):g} s"])
    header = ["Scanner", "From its start", "From midway, within 10 s", "Within 60 s", "Median"]
    print_table("Under a browser's name; midway cuts are played at 10 requests a second", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--lines", type=int, default=500_000)
    parser.add_argument("--only", nargs="+", choices=("speed", "detection"), default=("speed", "detection"))
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        bundle = Path(folder) / "site.qtm"
        quickthorn("calibrate", arguments.data / "tables/web/ait_harrison_access_2.log.gz", "-o", bundle)
        if "detection" in arguments.only:
            detection(arguments.data, bundle)
        if "speed" in arguments.only:
            speed(arguments.data, bundle, Path(folder), arguments.lines)


if __name__ == "__main__":
    main()
