"""Stage 4: settles what crosses scopes, follows the catalogues of tools, and gathers the findings."""

from mechtrace_attribution._audit import tool_tables
from mechtrace_attribution._audit.database import read_sql
from mechtrace_attribution._audit.index import Index
from mechtrace_attribution._audit.inputs import Inputs
from mechtrace_attribution._audit.tables import TOTALS, Tables


def update(inputs: Inputs, index: Index, **config: object) -> None:
    """Writes the tables of the folder `index.totals`."""
    tables, folder = Tables(inputs, index, **config), index.path(index.totals)
    with tables.db:
        for name, rows in tool_tables.tables(tables.query, inputs.catalogues).items():
            tables.provide(name, rows)
            tables.save(f"FROM {name}", folder, name)
        for name in TOTALS:
            tables.define_for(select := read_sql(f"totals/{name}"))
            tables.save(select, folder, name)
