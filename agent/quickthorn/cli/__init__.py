"""The `quickthorn` command. Each subcommand is one function in a module that imports its heavy parts on use."""

import logging
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import NoReturn

import typer

from quickthorn import __version__
from quickthorn.errors import InputError, QuickthornError
from quickthorn.text import printable

GATEWAY_COMMANDS = (
    "demo",
    "run",
    "flows",
    "info",
    "bench",
    "init",
    "test-alert",
    "watch",
    "keygen",
    "deploy",
    "controller",
)
ENTRY_POINT_GROUP = "quickthorn.commands"
EXTRA_BY_MODULE = {"amqtt": "demo", "os_ken": "sdn", "dask": "cluster", "distributed": "cluster"}


def _load_commands(wanted: str) -> dict[str, Callable[..., None]]:
    """The wanted command alone if it is one, else all of them, for the help page."""
    if wanted in GATEWAY_COMMANDS:
        function = wanted.replace("-", "_")
        return {wanted: getattr(import_module(f"{__name__}.{function}"), function)}
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if wanted in plugins.names:
        return {wanted: plugins[wanted].load()}
    gateway = {name: _load_commands(name)[name] for name in GATEWAY_COMMANDS}
    return gateway | {plugin.name: plugin.load() for plugin in plugins}


def _build_app(wanted: str) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback(help="Intrusion and DDoS detection for IoT gateways. `--version` prints the version.")(lambda: None)
    for name, function in _load_commands(wanted).items():
        app.command(name)(function)
    return app


def _fail(message: str, status: int) -> NoReturn:
    print(f"quickthorn: {printable(message)}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    wanted = sys.argv[1] if len(sys.argv) > 1 else ""
    if wanted == "--version":
        print("quickthorn", __version__)
        return
    if wanted in GATEWAY_COMMANDS:
        # The gateway does no linear algebra, and OpenBLAS would start a spinning thread per core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(format="%(levelname)s: %(message)s", level=logging.WARNING)
    for package in ("quickthorn", "quickthorn_compile"):
        logging.getLogger(package).setLevel(logging.INFO)
    try:
        _build_app(wanted)(prog_name="quickthorn")
    except QuickthornError as error:
        _fail(str(error), error.exit_status)
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        if module.startswith("quickthorn"):
            raise
        extra = EXTRA_BY_MODULE.get(module, "train")
        _fail(f"{wanted} needs {module}: install Quickthorn with its [{extra}] extra", InputError.exit_status)
    except OSError as error:
        if error.filename is None:
            _fail(str(error), QuickthornError.exit_status)
        _fail(f"{error.filename}: {error.strerror}", InputError.exit_status)
