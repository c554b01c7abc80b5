"""A bundle's manifest in words. No library is loaded, so this is safe on a bundle from anyone."""

import json
from collections import Counter
from collections.abc import Iterator
from textwrap import wrap
from typing import Any

import msgspec

from quickthorn.features import missing_features
from quickthorn.model.bundle import Bundle, BundleLocation
from quickthorn.model.library import host_target
from quickthorn.model.manifest import Entry, ModelSpec
from quickthorn.text import printable, size_text, some_of

LINE_WIDTH = 100
LABEL_WIDTH = 17
MAX_FACT_CHARACTERS = 240


def agent_verdict(spec: ModelSpec, most: int = 6) -> str:
    """Whether `quickthorn run` can feed this model."""
    missing = missing_features(spec)
    if not missing:
        return f"can run it on {spec.input} rows"
    if len(missing) == len(spec.features):
        return f"computes none of its features from {spec.input} rows, so it cannot run it"
    names = some_of(missing, most)
    return f"cannot compute {len(missing)} of its {len(spec.features)} features from {spec.input} rows: {names}"


def bundle_facts(location: BundleLocation) -> dict[str, Any]:
    """The manifest without its self-tests, and with each model's label and missing features."""
    with Bundle(location) as bundle:
        bundle.verify()
    facts: dict[str, Any] = msgspec.to_builtins(bundle.manifest)
    for model, entry in zip(facts["models"], bundle.manifest.models, strict=True):
        del model["self_test"]
        model.update(label=entry.label, missing_features=missing_features(entry.spec))
    return facts


def bundle_lines(location: BundleLocation) -> Iterator[str]:
    with Bundle(location) as bundle:
        bundle.verify()
    yield printable(
        f"{bundle.name}: bundle format {bundle.manifest.format_version}, {size_text(bundle.size_bytes)}, hashes match"
    )
    for entry in bundle.manifest.models:
        yield ""
        yield printable(entry.label)
        for label, text in _model_facts(entry):
            yield from wrap(
                printable(text),
                LINE_WIDTH,
                initial_indent=f"  {label}".ljust(LABEL_WIDTH),
                subsequent_indent=" " * LABEL_WIDTH,
                break_on_hyphens=False,
            )


def _model_facts(entry: Entry) -> Iterator[tuple[str, str]]:
    spec = entry.spec
    yield "model", entry.description
    yield "input", spec.input
    yield "classes", ", ".join(spec.classes)
    if spec.explains:
        yield "explains", f"names the kind of what {spec.explains} flags"
    else:
        yield "threshold", f"{spec.threshold:.6g}"
    yield "features", f"{len(spec.features)}: {', '.join(spec.features)}"
    if spec.preprocessing:
        kinds = Counter(str(step.__struct_config__.tag).replace("_", "-") for step in spec.preprocessing.steps)
        yield "preprocessing", ", ".join(f"{count} {kind}" for kind, count in kinds.items())
    yield "back end", entry.backend
    libraries = ", ".join(f"{cpu} {size_text(file.size_bytes)}" for cpu, file in entry.libraries.items())
    yield (
        "libraries",
        libraries + ("" if host_target() in entry.libraries else f"; none for this CPU ({host_target()})"),
    )
    for index, (key, value) in enumerate(spec.training.items()):
        shown = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        text = f"{key}: {shown}"
        yield "" if index else "training", text[:MAX_FACT_CHARACTERS] + "..." * (len(text) > MAX_FACT_CHARACTERS)
    yield "agent", agent_verdict(spec, most=len(spec.features))
