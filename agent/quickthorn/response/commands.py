"""Runs the system's network tools."""

import os
import shutil
import subprocess

from quickthorn.errors import InputError, QuickthornError

PACKAGES = {"nft": "nftables", "ip": "iproute2"}
TIMEOUT_S = 20


def run_tool(name: str, *arguments: str, script: str = "") -> str:
    """Its output, or an error with the first line of its complaint."""
    program = shutil.which(name, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if program is None:
        raise InputError(f"blocking needs the {name} program: install {PACKAGES[name]}")
    try:
        done = subprocess.run(
            [program, *arguments], input=script, capture_output=True, errors="replace", timeout=TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired:
        raise QuickthornError(f"{name} did not finish in {TIMEOUT_S} s") from None
    if done.returncode:
        raise QuickthornError(f"{name} failed: " + done.stderr.strip().partition("\n")[0])
    return done.stdout
