"""A file once it is loaded."""

from dataclasses import dataclass, field

PREFIX = "treadle_"  # of the names that a query may not use


@dataclass
class Column:
    name: str
    type: str
    sql: str  # how to select it from its table
    notes: list[str] = field(default_factory=list)
    screened: bool = False  # for secrets


@dataclass
class Table:
    label: str
    relation: str
    rows: int
    columns: list[Column]
    notes: list[str]
