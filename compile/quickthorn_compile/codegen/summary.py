"""What a build did, for the person who asked for it."""

from collections.abc import Iterator

from quickthorn.model.describe import agent_verdict
from quickthorn.text import size_text
from quickthorn_compile.codegen.build import Built
from quickthorn_compile.codegen.check import Agreement


def summary_lines(built: Built) -> Iterator[str]:
    entry, table = built.entry, built.table
    yield f"{entry.label}: {entry.description}"
    yield f"  back end   {entry.backend}: {built.backend_reason}"
    yield f"  libraries  {', '.join(f'{cpu} {size_text(file.size_bytes)}' for cpu, file in entry.libraries.items())}"
    yield f"  checked    {_agreement(built.agreement, 'synthetic rows')}"
    if table:
        yield f"             {_agreement(table.agreement, 'rows of the table')}"
        yield (
            f"  float32    rounding changes {table.rounded_values:,} of the table's values, "
            f"{table.changed_scores:,} scores and {table.changed_verdicts:,} verdicts"
            + (f"; the largest change in a score is {table.largest_change:.2g}" if table.changed_scores else "")
        )
    yield f"  agent      {agent_verdict(entry.spec)}"


def _agreement(agreement: Agreement, rows: str) -> str:
    closeness = f"to {agreement.largest_difference:.1g}" if agreement.largest_difference else "to the last float32 bit"
    return f"{agreement.rows:,} {rows} agree with the {agreement.reference} {closeness}"
