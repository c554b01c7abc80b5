import gzip
import json
import shutil
import signal
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import psutil
import pytest

from quickthorn.synthetic import write_capture
from tests.support.access_logs import ATTACKER, START_S, everyday, scan, text, word, write
from tests.support.agent import running_agent, sweeps
from tests.support.broker import Broker, free_port, wait_for
from tests.support.site_bundle import calibrated

NGINX_CONFIG = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    log_format json escape=json '{"time":"$time_iso8601","remote_addr":"$remote_addr","request":"$request",'
        '"status":$status,"body_bytes_sent":$body_bytes_sent,"http_user_agent":"$http_user_agent"}';
    access_log access.log %s;
    server { listen 127.0.0.1:%d; location = / { return 200; } location / { return 404; } }
}
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    return calibrated(write(folder / "normal.log", everyday()), folder)


def opened(done):
    return [alert for alert in map(json.loads, done.stdout.splitlines()) if alert["status"] == "open"]


@contextmanager
def nginx(folder, log_format):
    port = free_port()
    (folder / "nginx.conf").write_text(NGINX_CONFIG % (log_format, port))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    process = subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
    try:
        wait_for(lambda: any(each.status == "LISTEN" for each in psutil.Process(process.pid).net_connections()))
        with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:

            def get(*targets):
                for target in targets:
                    connection.request("GET", target)
                    connection.getresponse().read()

            yield process, get
    finally:
        process.terminate()
        process.wait()


@pytest.mark.parametrize("log_format", ["combined", "json"])
def test_a_scan_of_a_real_nginx_reaches_the_broker_and_rotation_loses_no_line(tmp_path, bundle, log_format):
    log, old, summary = tmp_path / "access.log", tmp_path / "access.log.1", tmp_path / "summary.json"
    with Broker(tmp_path) as broker, nginx(tmp_path, log_format) as (server, get):
        subscriber = broker.subscribe()
        arguments = ("--log", log, "--follow", "--model", bundle, "--mqtt", broker.url, "--summary", summary)
        with running_agent(tmp_path, *arguments) as agent:
            agent.wait_for_log("Watching")
            get(*["/"] * 100)
            log.rename(old)
            log.touch()
            get(*(f"/{word(number)}.php?token=hunter2" for number in range(30)))
            (alert,) = agent.wait_for(lambda: subscriber.json("/alerts"))
            get(*["/"] * 20)  # to the old file still, though the agent has seen the new one
            server.send_signal(signal.SIGUSR1)
            wait_for(lambda: get("/") or log.stat().st_size)
            get(*["/"] * 50)
            server.terminate()
            server.wait()
            agent.stop()
    assert (alert["kind"], alert["src_ip"], alert["status"]) == ("scan", "127.0.0.1", "open")
    assert ".php" in alert["summary"]
    assert "hunter2" not in json.dumps(alert)
    counts, written = json.loads(summary.read_text()), (old.read_text() + log.read_text()).count("\n")
    assert written > 200
    assert (counts["requests"], counts["skipped_lines"], counts["incidents"]) == (written, 0, 1)


def test_a_log_beside_a_capture_in_one_process(cli, tmp_path, bundle):
    write_capture(tmp_path / "sweep.pcap", sweeps(0, 1))
    log, summary = tmp_path / "access.log.gz", tmp_path / "summary.json"
    log.write_bytes(gzip.compress(f"a title\n{text(scan(start_s=START_S - 86400))}".encode()))
    models = ("--model", "default", "--model", bundle)
    done = cli("run", "-r", tmp_path / "sweep.pcap", "--log", log, *models, "--summary", summary)
    assert sorted(alert["src_ip"] for alert in opened(done)) == ["10.0.0.2", ATTACKER]
    assert json.loads(summary.read_text()).items() >= {"requests": 60, "skipped_lines": 1, "packets": 600}.items()


def test_the_config_names_the_proxies(cli, tmp_path, bundle):
    lines = text(hit._replace(client="10.0.0.1", tail=f' "{ATTACKER}"') for hit in scan())
    (tmp_path / "config.yaml").write_text("access_log:\n  trusted_proxies: [10.0.0.1]\n")
    done = cli("run", "--log", "-", "--model", bundle, "-c", tmp_path / "config.yaml", input=lines)
    assert [alert["src_ip"] for alert in opened(done)] == [ATTACKER]


@pytest.mark.parametrize(("config", "verified"), [("{}", False), ("access_log: {trusted_proxies: []}", True)])
def test_by_default_no_client_can_be_blocked(cli, tmp_path, bundle, config, verified):
    (tmp_path / "config.yaml").write_text(config)
    done = cli("run", "--log", "-", "--model", bundle, "-c", tmp_path / "config.yaml", input=text(scan()))
    assert [alert["source_verified"] for alert in opened(done)] == [verified]


def test_without_a_request_model_it_says_how_to_get_one(cli, tmp_path):
    (line,) = cli("run", "--log", write(tmp_path / "access.log", scan()), status=2).stderr.splitlines()
    assert "quickthorn calibrate" in line


@pytest.mark.parametrize("how", [(), ("--follow",)])
def test_a_file_in_which_no_line_parses_is_refused(cli, tmp_path, bundle, how):
    (tmp_path / "error.log").write_text("2026/05/04 10:15:00 [error] 7#7: open() failed\n")
    (line,) = cli("run", "--log", tmp_path / "error.log", "--model", bundle, *how, status=2).stderr.splitlines()
    assert all(name in line for name in ("error.log", "combined", "nginx", "Apache", "Caddy"))
