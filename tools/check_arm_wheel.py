"""Replays captures with the aarch64 wheel under qemu, and checks that it raises the x86_64 wheel's alerts.

    python tools/check_arm_wheel.py PREFIX [CAPTURE]... [--wheels DIR]

PREFIX holds an aarch64 Python 3.12, such as conda-forge's:

    CONDA_OVERRIDE_GLIBC=2.28 micromamba create -p PREFIX --platform linux-aarch64 -c conda-forge --no-pyc python=3.12

It also needs Debian's qemu-user and libc6-arm64-cross. With no capture named, it replays a synthetic one.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from quickthorn.synthetic import home_network, write_capture


def install(wheels: Path, cpu: str, python_version: str, site: Path) -> None:
    (wheel,) = wheels.glob(f"quickthorn-*_{cpu}.whl")
    platforms = [f"--platform={name}_{cpu}" for name in ("manylinux_2_28", "manylinux2014")]
    options = ["--quiet", "--only-binary=:all:", f"--python-version={python_version}", f"--target={site}"]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, *platforms, wheel], check=True)


def alerts(python: list[str], site: Path, capture: Path) -> list[object]:
    command = [*python, "-S", "-m", "quickthorn", "run", "-r", str(capture)]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(site)}, text=True)
    return [json.loads(line) for line in output.splitlines()]


def main() -> None:
    parser = argparse.ArgumentParser(description="Check the aarch64 wheel against the x86_64 one.")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("captures", type=Path, nargs="*")
    parser.add_argument("--wheels", type=Path, default=Path("dist"))
    arguments = parser.parse_args()
    emulated = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={arguments.prefix / 'lib'}"]
    emulated += ["-cpu", "cortex-a72", str(arguments.prefix / "bin" / "python3.12")]
    with tempfile.TemporaryDirectory(prefix="quickthorn-") as name:
        folder = Path(name)
        install(arguments.wheels, "x86_64", f"3.{sys.version_info.minor}", folder / "x86_64")
        install(arguments.wheels, "aarch64", "3.12", folder / "aarch64")
        write_capture(folder / "home.pcap", home_network())
        total = 0
        for capture in arguments.captures or [folder / "home.pcap"]:
            expected = alerts([sys.executable], folder / "x86_64", capture)
            if alerts(emulated, folder / "aarch64", capture) != expected:
                sys.exit(f"{capture.name}: the alerts differ")
            print(f"{capture.name}: the same {len(expected)} alerts")
            total += len(expected)
    if not total:
        sys.exit("no capture raised an alert, so nothing was compared")


if __name__ == "__main__":
    main()
