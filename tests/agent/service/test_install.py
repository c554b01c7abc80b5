import re
import subprocess

from quickthorn.config.schema import load_config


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
