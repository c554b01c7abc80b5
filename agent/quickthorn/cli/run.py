from pathlib import Path
from typing import Annotated

from typer import Option

# With readable=False, a file that may not be read gets our one line, and not the usage text.
ConfigOption = Annotated[Path | None, Option("--config", "-c", metavar="FILE", readable=False, help="The YAML config.")]
BrokerOption = Annotated[str | None, Option("--mqtt", metavar="URL", help="The broker: mqtt[s]://HOST[:PORT].")]
InterfacesOption = Annotated[
    list[str] | None, Option("--interface", "-i", metavar="IFACE", help="Watch this interface. May be repeated.")
]


def run(
    config: ConfigOption = None,
    interface: InterfacesOption = None,
    read: Annotated[
        str | None, Option("--read", "-r", metavar="CAPTURE", help="Replay a pcap or pcapng file; - is standard input.")
    ] = None,
    log: Annotated[
        Path | None, Option(metavar="ACCESS_LOG", readable=False, help="Read a web server's access log.")
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Keep reading the log as it grows.")] = False,
    ipfix: Annotated[str | None, Option(metavar="HOST:PORT", help="Collect IPFIX and NetFlow here.")] = None,
    model: Annotated[
        list[str] | None,
        Option(metavar="BUNDLE", help="Use this bundle; `default` is the shipped one. May be repeated."),
    ] = None,
    mqtt: BrokerOption = None,
    state_dir: Annotated[Path | None, Option(metavar="DIR", help="Keep undelivered alerts and updates here.")] = None,
    summary: Annotated[Path | None, Option(metavar="FILE", help="Write the run's counts and cost as JSON.")] = None,
    record: Annotated[Path | None, Option(metavar="FILE", help="Record features for `calibrate`.")] = None,
    duration: Annotated[str | None, Option(metavar="TIME", help="Stop after this long, such as 90s or 24h.")] = None,
) -> None:
    """Detect attacks on an interface or in a capture, and publish alerts."""
    from quickthorn.config.values import parse_seconds
    from quickthorn.service.options import Options
    from quickthorn.service.run import run_agent

    options = Options(
        config=config,
        interfaces=tuple(interface or ()),
        capture=read,
        log=log,
        follow=follow,
        ipfix=ipfix,
        models=tuple(model or ()),
        mqtt=mqtt,
        state_dir=state_dir,
        summary=summary,
        record=record,
        duration_s=None if duration is None else parse_seconds(duration),
    )
    run_agent(options)
