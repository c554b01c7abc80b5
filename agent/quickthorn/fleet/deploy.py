"""One `quickthorn deploy`, in the words that its user sees."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from quickthorn.config.schema import Config
from quickthorn.errors import QuickthornError
from quickthorn.fleet.console import connect
from quickthorn.fleet.key_files import read_key
from quickthorn.fleet.rollout import Rollout, read_bundle
from quickthorn.text import printable


def deploy_bundle(location: str, key: Path, config: Config, gateways: Sequence[str], timeout_s: float) -> Iterator[str]:
    """Yields lines as things happen. Raises at the end unless each gateway has the bundle or is offline."""
    signing_key, (bundle, labels) = read_key(key), read_bundle(location)
    connection = connect(config, "deploy")
    rollout = Rollout(connection, config, gateways)
    outcomes = []
    with connection:
        rollout.publish(bundle, signing_key)
        yield printable(f"Signed {', '.join(labels)} ({len(bundle) / 1e3:,.0f} kB) and left it on {connection.address}")
        for outcome in rollout.outcomes(timeout_s):
            outcomes.append(outcome)
            yield printable(f"{outcome.gateway:24}  {outcome.state:10}  {outcome.detail}")
    totals = ", ".join(f"{count} {state}" for state, count in Counter(each.state for each in outcomes).most_common())
    if any(outcome.failed for outcome in outcomes):
        raise QuickthornError(f"not every gateway runs the bundle: {totals}")
    yield totals or "The broker knows no gateway yet. Those that connect and trust the key get the bundle."
