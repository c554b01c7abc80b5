"""Synthetic access logs: a small site, the clients that use it, and those that attack it."""

import gzip
import random
import string
from datetime import UTC, datetime
from typing import NamedTuple
from uuid import UUID

from quickthorn.engine import Engine
from quickthorn.weblog.formats import requests_in
from quickthorn.weblog.reader import LogReader

START_S = 1_777_889_700
BROWSER = "Mozilla/5.0 (X11; Ubuntu; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
ATTACKER = "203.0.113.9"


class Hit(NamedTuple):
    time_s: float
    client: str = ATTACKER
    target: str = "/"
    status: int = 200
    method: str = "GET"
    tail: str = ""

    def line(self):
        stamp = datetime.fromtimestamp(self.time_s, UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
        request = f"{self.method} {self.target} HTTP/1.1".replace('"', '\\"')
        return f'{self.client} - - [{stamp}] "{request}" {self.status} 512 "-" "{BROWSER}"{self.tail}\n'


def text(hits):
    return "".join(hit.line() for hit in sorted(hits, key=lambda hit: hit.time_s))


def write(path, hits):
    path.write_text(text(hits))
    return path


def word(number):
    return "".join(random.Random(number).choices(string.ascii_lowercase[6:], k=7))


def uuid(number):
    return UUID(int=random.Random(number).getrandbits(128))


def stream(count, per_s, target, status=200, *, client=ATTACKER, method="GET", start_s=START_S):
    """`target` and `status` may be functions of the request's number."""

    def nth(value, number):
        return value(number) if callable(value) else value

    return [Hit(start_s + n / per_s, client, nth(target, n), nth(status, n), method) for n in range(count)]


def everyday(start_s=START_S):
    """Five people who log in and read pages, for an hour."""
    hits = []
    for visit in range(60):
        client, at_s = f"192.168.1.{10 + visit % 5}", start_s + 60 * visit
        hits += [Hit(at_s, client, "/login", 302, "POST"), Hit(at_s, client, "/favicon.ico", 404)]
        hits += [Hit(at_s + 1, client, f"/wiki/{word(visit % 20)}?rev={visit}")]
        hits += stream(12, 20, lambda n: f"/static/{word(n)}.js", client=client, start_s=at_s + 1)
    return hits


def scan(count=60, per_s=10, **options):
    return stream(count, per_s, lambda n: f"/{word(1000 + n)}.php?token=hunter2", 404, **options)


def opened(models, lines, proxies=()):
    """The first alert of each incident."""
    engine = Engine(models, supplies=["request"])
    alerts = [alert for batch in LogReader(proxies).batches([lines.encode()]) for alert in engine.score(batch)]
    return [alert for alert in alerts if alert.status == "open"]


def published(data_dir, name):
    return gzip.decompress((data_dir / "tables" / "web" / f"{name}.log.gz").read_bytes())


def hits_of(lines):
    requests, _ = requests_in(lines)
    return [Hit(r.time_s, r.peer, r.target, int(r.status), r.method or "GET") for r in requests]


def disguised_scan(lines, start_s):
    """A scanner's paths and statuses at its own pace, from one address, with a browser's name and no referrer.

    Requests that lie over five minutes before the next, such as a trial login, are not yet the scan.
    """
    hits = sorted(hits_of(lines), key=lambda hit: hit.time_s)
    while hits[2].time_s - hits[0].time_s > 300:
        del hits[0]
    return [hit._replace(time_s=hit.time_s - hits[0].time_s + start_s, client=ATTACKER) for hit in hits]
