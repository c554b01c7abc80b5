from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from quickthorn.cli.run import BrokerOption, ConfigOption


def deploy(
    bundle: Annotated[str, Argument(metavar="BUNDLE", help="The bundle to send; `default` is the shipped one.")],
    key: Annotated[Path, Option("--key", metavar="KEY", readable=False, help="The private key from `keygen`.")],
    mqtt: BrokerOption = None,
    config: ConfigOption = None,
    gateway: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this gateway, and not all. May be repeated.")
    ] = None,
    timeout: Annotated[str, Option(metavar="TIME", help="How long to wait for gateways that are fetching.")] = "5m",
) -> None:
    """Sign a bundle, send it to gateways through the broker, and show each one's outcome."""
    from quickthorn.config.schema import load_config
    from quickthorn.config.values import parse_seconds
    from quickthorn.fleet.deploy import deploy_bundle

    for line in deploy_bundle(bundle, key, load_config(config, mqtt), gateway or (), parse_seconds(timeout)):
        print(line, flush=True)
