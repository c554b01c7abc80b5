"""What a run measured, in the form that `--json` saves and `--compare` reads."""

from pathlib import Path

import msgspec
from msgspec import Struct

from quickthorn.errors import InputError

SCHEMA = 1
MAX_RESULT_BYTES = 4 << 20


class Device(Struct, frozen=True, kw_only=True):
    """A value is None where the device does not report it."""

    name: str
    cpu: str
    target: str
    cores: int | None
    frequency_mhz: float | None
    temperature_c: float | None
    throttling: list[str] | None
    """The reasons that the CPU was held back, if it was."""


class BatchTiming(Struct, frozen=True, kw_only=True):
    batch_size: int
    median_us: float
    p99_us: float
    rows_per_s: float


class ModelResult(Struct, frozen=True, kw_only=True):
    label: str
    description: str
    kernel: str
    library_bytes: int
    batches: list[BatchTiming]


class AgentResult(Struct, frozen=True, kw_only=True):
    traffic: str
    packets: int
    packets_per_cpu_s: float


class BundleResult(Struct, frozen=True, kw_only=True):
    bundle: str
    load_ms: float
    memory_bytes: int
    """How much the process grew by loading the bundle and scoring with it."""
    models: list[ModelResult]
    agent: list[AgentResult]
    agent_peak_rss_bytes: int | None
    agent_skipped: str | None
    """Why the agent could not be timed with this bundle."""


class Result(Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    quickthorn: str
    workload: int
    """The version of the synthetic rows and traffic."""
    data: str | None
    capture: str | None
    device: Device
    bundles: list[BundleResult]


class _Versioned(Struct):
    schema: int


def encode_results(results: list[Result]) -> str:
    """One object for one run, and a list for several."""
    return msgspec.json.format(msgspec.json.encode(results[0] if len(results) == 1 else results)).decode()


def read_results(path: Path) -> list[Result]:
    with path.open("rb") as file:
        text = file.read(MAX_RESULT_BYTES)
    try:
        versions = msgspec.json.decode(text, type=_Versioned | list[_Versioned])
        if all(saved.schema <= SCHEMA for saved in (versions if isinstance(versions, list) else [versions])):
            results = msgspec.json.decode(text, type=Result | list[Result])
            return results if isinstance(results, list) else [results]
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not what `quickthorn bench --json` prints: {error}") from None
    raise InputError(f"{path} comes from a newer release: upgrade Quickthorn to read it")
