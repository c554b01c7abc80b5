"""`quickthorn flows`"""

from pathlib import Path
from typing import Annotated

import typer


def flows(
    capture: Annotated[
        str, typer.Option("-r", "--read", metavar="CAPTURE", help="A pcap or pcapng file, or - for stdin.")
    ],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE.csv", help="Where to write. Default: stdout.")
    ] = None,
    cic: Annotated[bool, typer.Option("--cic", help="Write CICFlowMeter's features, to label and train on.")] = False,
) -> None:
    """Export a capture's two-way flows as CSV."""
    from quickthorn.flow_export import export_flows

    export_flows(capture, output, cic=cic)
