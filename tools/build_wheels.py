"""Builds the agent's x86_64 and aarch64 wheels on one machine, with Zig as the C compiler.

    python tools/build_wheels.py [-o DIR] [CPU]...

The wheels use Python's stable ABI and need glibc 2.28 or later, so one serves every supported Python.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

import ziglang

ROOT = Path(__file__).resolve().parent.parent
CPUS = ("x86_64", "aarch64")
GLIBC = "2.28"


def copy_python_headers(folder: Path) -> Path:
    """This machine's headers serve both CPUs, whose types have the same sizes.

    Debian's pyconfig.h only points to one for each CPU, so this machine's own is put in its place.
    """
    include = Path(sysconfig.get_path("include"))
    shutil.copytree(include, folder)
    own = include.parent / (sysconfig.get_config_var("MULTIARCH") or "") / include.name / "pyconfig.h"
    if own.exists():
        shutil.copy(own, folder)
    return folder


def build(source: Path, output: Path, *options: str, **environment: str) -> None:
    command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", str(output), *options, str(source)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)


def build_wheel(sdist: Path, cpu: str, headers: Path, output: Path) -> None:
    """From a fresh copy of the source, so that nothing built for another CPU gets in."""
    with tarfile.open(sdist) as archive:
        archive.extractall(sdist.parent / cpu, filter="data")
    (source,) = (sdist.parent / cpu).iterdir()
    compiler = f"'{Path(ziglang.__file__).with_name('zig')}' cc -target {cpu}-linux-gnu.{GLIBC}"
    build(
        source,
        output,
        "--wheel",
        f"--config-setting=--build-option=--plat-name=manylinux_{GLIBC.replace('.', '_')}_{cpu}",
        CC=compiler,
        CFLAGS=f"-DNDEBUG -fno-strict-overflow -I'{headers}'",
        LDSHARED=f"{compiler} -shared -s",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the agent's wheels.")
    parser.add_argument("cpus", nargs="*", metavar="CPU", help=f"{' or '.join(CPUS)}; both by default")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist")
    arguments = parser.parse_args()
    if not set(arguments.cpus) <= set(CPUS):
        parser.error(f"the CPUs are {' and '.join(CPUS)}")
    with tempfile.TemporaryDirectory(prefix="quickthorn-") as name:
        build(ROOT, Path(name), "--sdist")
        (sdist,) = Path(name).glob("*.tar.gz")
        headers = copy_python_headers(Path(name, "include"))
        for cpu in arguments.cpus or CPUS:
            build_wheel(sdist, cpu, headers, arguments.output)
    print(*sorted(arguments.output.glob("*.whl")), sep="\n")


if __name__ == "__main__":
    main()
