"""A model's SQL, checked to be one query, and the tables that it names."""

from __future__ import annotations

import json
import os
import re
import threading
from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import duckdb

from treadle.core.errors import UsageError
from treadle.tables import quoting
from treadle.tables.syntax import Node, nodes
from treadle.tables.table import PREFIX, Column

MAX_SQL = 100_000  # characters
CLOSED = {  # No file, no network, no extension, and no variable of the Python program.
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "allow_persistent_secrets": "false",
    "temp_directory": "",
}
LOCK = "SET enable_external_access = false; SET lock_configuration = true"

_QUERIES = {"SELECT_NODE", "SET_OPERATION_NODE", "RECURSIVE_CTE_NODE", "CTE_NODE"}
_GENERATORS = {"unnest", "range", "generate_series", "json_each", "json_tree"}
_READERS = r"read_(?:csv|json|ndjson|parquet|xlsx|excel)(?:_auto)?|parquet_scan"
# These tell of the database, or act on it. `stats` would give the first letters of a masked secret.
_INTROSPECTIVE = {"stats", "json_serialize_plan", "current_setting", "write_log", "sleep_ms"}
_NAMING = ("column_names", "using_columns")
_READ_ONLY = "Only one SELECT can be run: nothing can be written or changed."
_parsing = threading.Lock()
_FILE = re.compile(r"""(?i)\b(?:FROM|JOIN)\s+(?:\w+\()?(?:['"`]([^'"`]+)|([\w./-]+))""")


class BadSyntax(UsageError):
    pass


class Reference(NamedTuple):
    name: str
    sheet: str = ""
    encoding: str = ""


class Query:
    def __init__(self, sql: str) -> None:
        self._tree = _parse(sql)
        parts = list(nodes(self._tree))
        own = {entry["key"].lower() for node in parts for entry in node.get("cte_map", {}).get("map", ())}
        if any(name.startswith(PREFIX) for name in own):
            raise UsageError(f"A name in WITH cannot start with {PREFIX}.")
        self._tables = [(node, reference) for node in parts if (reference := _reference(node, own))]
        self.references = list(dict.fromkeys(reference for _, reference in self._tables))
        for node, reference in self._tables:
            node["alias"] = node["alias"] or reference.sheet or _stem(reference.name)

    def mend(self, columns: Collection[str]) -> list[str]:
        """Takes text for the names of these columns where it must be. Gives the notes."""
        return quoting.mend(self._tree, columns) if columns else []

    def used(self, columns: list[Column]) -> list[Column]:
        parts = list(nodes(self._tree))
        last_words = _names(self._tree)
        if any(map(_takes_every_column, parts)) or any(
            n["alias"].lower() in last_words for n, _ in self._tables
        ):
            return columns
        words = {word.lower() for node in parts for key in _NAMING for word in node.get(key, ())}
        return [column for column in columns if column.name.lower() in words]

    def hides_its_groups(self) -> bool:
        """Whether nothing that it selects tells one group from another."""
        select = self._tree["statements"][0]["node"]
        keys, shown = select.get("group_expressions"), select.get("select_list")
        if not keys or not all(map(_names, keys)) or any(map(_takes_every_column, nodes(shown))):
            return False
        return _names(keys).isdisjoint(_names(shown) | {item["alias"].lower() for item in shown})

    def on(self, views: dict[Reference, str]) -> str:
        """The query, with these views in place of its files."""
        for node, reference in self._tables:
            kept = {key: node[key] for key in ("alias", "sample", "column_name_alias")}
            node.clear()
            node.update(kept, type="BASE_TABLE", table_name=views[reference], schema_name="", catalog_name="")
            node["qualified_name"] = {"path": [views[reference]]}
        return _ask("SELECT json_deserialize_sql(?)", json.dumps(self._tree))


def loosely_named(sql: str) -> list[Reference]:
    """What may be the files of a query that cannot be parsed."""
    return [Reference(in_quotes or bare) for in_quotes, bare in _FILE.findall(sql)[:4]]


def _names(part: Node | list[Node]) -> set[str]:
    return {node["column_names"][-1].lower() for node in nodes(part) if node.get("column_names")}


def _takes_every_column(node: Node) -> bool:
    return (
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or node.get("ref_type") == "NATURAL"
        or node.get("type") == "PIVOT"
        or bool(node.get("column_name_alias"))
    )


@cache
def _parser() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={**CLOSED, "threads": 1})
    connection.execute(LOCK)
    return connection


def _ask(sql: str, argument: str) -> str:
    with _parsing:
        return str(_parser().execute(sql, [argument]).fetchall()[0][0])


def _parse(sql: str) -> Node:
    if len(sql) > MAX_SQL:
        raise UsageError(f"A query can have {MAX_SQL:,} characters at most.")
    try:
        tree: Node = json.loads(_ask("SELECT json_serialize_sql(?)", sql.encode(errors="replace").decode()))
    except RecursionError:
        raise UsageError("The query is too deeply nested.") from None
    if tree["error"] and "`" in sql:  # as MySQL quotes a name
        return _parse(sql.replace("`", '"'))
    if tree["error"] and tree["error_type"] == "parser":
        raise BadSyntax(f"{tree['error_message']}.")
    if tree["error"] or len(tree["statements"]) != 1:
        raise UsageError(_READ_ONLY + " PIVOT needs its values listed with IN." * ("pivot" in sql.lower()))
    return tree


def _reference(node: Node, own: set[str]) -> Reference | None:
    """The file that this part of a query names, if any. Raises if the part does more than read."""
    kind = node.get("type")
    if isinstance(kind, str) and kind.endswith("_NODE") and kind not in _QUERIES:
        raise UsageError(_READ_ONLY)
    if node.get("function_name", "").lower() in _INTROSPECTIVE:
        raise UsageError(f"{node['function_name']}() cannot be used here.")
    if kind == "SHOW_REF" and not node["query"]:
        raise UsageError("Name a file, as in: SELECT * FROM 'sales.csv'")
    if kind == "BASE_TABLE":
        name = ".".join(node["qualified_name"]["path"])
        return None if name.lower() in own and not node["schema_name"] else Reference(name)
    if kind != "TABLE_FUNCTION" or (function := node["function"]["function_name"].lower()) in _GENERATORS:
        return None
    given = dict(map(_argument, node["function"]["arguments"]))
    if not re.fullmatch(_READERS, function) or not given.get(""):
        raise UsageError(f"{function}() cannot be used here. Name a file, as in: FROM 'sales.csv'")
    if ignored := given.keys() - {"", "sheet", "encoding", "header", "auto_detect"}:
        raise UsageError(f"Leave out {min(ignored)}=, and name only the file: its layout is recognised.")
    return Reference(given[""], given.get("sheet", ""), given.get("encoding", ""))


def _argument(argument: Node) -> tuple[str, str]:
    name, value = argument["name"], argument["expression"]
    if value["type"] == "COMPARE_EQUAL":
        name, value = value["left"].get("column_names", ["?"])[-1], value["right"]
    return name.lower(), value.get("literal", {}).get("text", "")


def _stem(name: str) -> str:
    file, _, sheet = name.partition("#")
    return sheet or os.path.basename(file).partition(".")[0] or name
