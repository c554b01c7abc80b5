from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from quickthorn.cli.run import BrokerOption, InterfacesOption


def init(
    folder: Annotated[Path, Argument(help="Where to write them, such as /etc/quickthorn.")] = Path(),
    interface: InterfacesOption = None,
    mqtt: BrokerOption = None,
    force: Annotated[bool, Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write a commented config and a systemd unit."""
    from quickthorn.service.install import write_service_files

    print(*write_service_files(folder, interface or (), mqtt, force), sep="\n")
