from typing import Annotated

from typer import Option

from quickthorn.cli.run import BrokerOption, ConfigOption


def watch(
    mqtt: BrokerOption = None,
    config: ConfigOption = None,
    once: Annotated[bool, Option("--once", help="Print one snapshot and end, as when output is no terminal.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one snapshot, as a JSON object for each gateway.")] = False,
) -> None:
    """Show each gateway's status, model, cost and open incidents, live."""
    from quickthorn.config.schema import load_config
    from quickthorn.fleet.watch import watch_fleet

    watch_fleet(load_config(config, mqtt), once=once, as_json=as_json)
