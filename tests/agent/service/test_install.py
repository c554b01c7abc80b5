import re
import subprocess
import sys
from importlib.resources import files

from quickthorn.config.schema import load_config
from tests.support.broker import Broker
from tests.support.namespaces import Network


def test_init_writes_a_config_that_loads_and_a_unit_that_systemd_accepts(cli, tmp_path):
    folder = tmp_path / "100% odd $name"
    done = cli("init", folder, "-i", "br0", "--mqtt", "mqtts://broker.example")
    config, unit = load_config(folder / "quickthorn.yaml"), folder / "quickthorn.service"
    assert (config.interfaces, config.mqtt.url) == (("br0",), "mqtts://broker.example")
    assert "systemctl enable --now" in done.stdout
    assert f'-c "{tmp_path}/100%% odd $$name/quickthorn.yaml"' in unit.read_text()

    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    rating = subprocess.run(["systemd-analyze", "security", "--offline=true", unit], capture_output=True, text=True)
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", rating.stdout)[1]) <= 2.0


def test_init_replaces_nothing_and_writes_no_password(cli, tmp_path):
    (tmp_path / "quickthorn.service").write_text("mine")
    assert "--force" in cli("init", status=2, cwd=tmp_path).stderr
    assert "password" in cli("init", "--force", "--mqtt", "mqtt://pi:secret@a", status=2, cwd=tmp_path).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_init_points_out_an_interface_that_is_not_there(cli, tmp_path):
    told = cli("init", tmp_path, "-i", "lo", "-i", "any", "-i", "mistyped").stdout
    assert re.findall("will wait for '(.*)'", told) == ["mistyped"]


def system_calls(name):
    """Those that one word of a SystemCallFilter stands for."""
    if not name.startswith("@"):
        return {name}
    listing = subprocess.run(["systemd-analyze", "syscall-filter", name], capture_output=True, text=True, check=True)
    return set().union(*map(system_calls, re.findall(r"(?m)^ +([@\w-]+)$", listing.stdout)))


def test_the_unit_allows_what_an_unprivileged_agent_and_its_tools_do(tmp_path):
    unit, allowed = files("quickthorn.configs").joinpath("quickthorn.service").read_text(), set()
    for denies, name in re.findall(r"(?m)^SystemCallFilter=(~?)(\S+)$", unit):
        allowed = allowed - system_calls(name) if denies else allowed | system_calls(name)
    (tmp_path / "config.yaml").write_text("interfaces: lo\nblocking: {dry_run: true}\nprometheus: true")
    rights = "+net_raw,+dac_override"  # the second only to reach the checkout
    user = f"setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps {rights} --ambient-caps {rights}"
    agent = "-B -m quickthorn run -c config.yaml --state-dir state --duration 1s --mqtt"
    with Network() as network, Broker(tmp_path, namespace=(gateway := network.host("gateway"))) as broker:
        gateway.run(*user.split(), "strace", "-fo", "trace", sys.executable, *agent.split(), broker.url, cwd=tmp_path)
    trace = (tmp_path / "trace").read_text()
    assert "AF_PACKET" in trace
    assert set(re.findall(r"(?m)^\d+ +(\w+)\(", trace)) - allowed == set()
    assert set(re.findall(r"socket\((AF_\w+)", trace)) <= set(re.findall(r"AF_\w+", unit))
    assert not re.search(r"mprotect\(.*PROT_EXEC|PROT_WRITE\|PROT_EXEC", trace)  # MemoryDenyWriteExecute


def test_a_config_that_the_service_may_not_read_gets_one_line(tmp_path):
    (tmp_path / "config.yaml").touch(mode=0)
    without_rights = ("setpriv", "--bounding-set", "-dac_override,-dac_read_search")
    command = [*without_rights, sys.executable, "-m", "quickthorn", "run", "-c", "config.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (2, "quickthorn: config.yaml: Permission denied\n")
