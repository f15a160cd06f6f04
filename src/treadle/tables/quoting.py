"""Column names in single quotes, as small models write them. SQL would take SUM('Amount') for a sum of text.

Text is taken for a name where a constant could serve no purpose. Either way, a note says how it was taken.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator

from treadle.tables.sql import quoted, text
from treadle.tables.syntax import Node, nodes

_SUMS = {"sum", "avg", "mean", "median"}
_AGGREGATES = {*_SUMS, "min", "max", "count"}
_ARITHMETIC = {"+", "-", "*", "/", "//", "%"}
_TAKE_A_PART = {"date_trunc", "datetrunc", "date_part", "datepart", "date_diff", "datediff", "date_sub"}


def mend(tree: Node, columns: Collection[str]) -> list[str]:
    """Changes the tree, and gives the notes."""
    mending = _Mending(tree, columns)
    mending.run()
    return list(dict.fromkeys(mending.notes))


def _text(node: Node) -> str:
    literal = node.get("literal", {})
    return str(literal["text"]) if literal.get("kind") == "STRING" else ""


def _named(tree: object) -> set[str]:
    return {node["column_names"][-1].lower() for node in nodes(tree) if node.get("class") == "COLUMN_REF"}


def _arguments(node: Node) -> list[Node]:
    return [argument["expression"] for argument in node.get("arguments", ())]


def _outcomes(case: Node) -> list[Node]:
    return [*(check["then_expr"] for check in case.get("case_checks", ())), case.get("else_expr", {})]


def _values(node: Node) -> list[Node]:
    """The parts of this node where text is at home, whatever it says."""
    parts = _arguments(node) or node.get("children", [])
    if node.get("type") in ("COMPARE_IN", "COMPARE_NOT_IN") or "~~" in node.get("function_name", ""):
        return parts[1:]
    if node.get("type") in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL"):
        return [node["right"]]
    if node.get("type") == "SELECT_NODE":  # In SELECT 'Cost', sum(cost) it is a label.
        sums = [each for each in nodes(node["select_list"]) if each.get("function_name") in _AGGREGATES]
        labels = _named(sums) - _named(node["group_expressions"])
        is_bare = node["from_table"]["type"] == "EMPTY"
        return [item for item in node["select_list"] if is_bare or _text(item).lower() in labels]
    return _outcomes(node)


class _Mending:
    def __init__(self, tree: Node, columns: Collection[str]) -> None:
        self.notes: list[str] = []
        self._columns = {name.lower() for name in columns}
        self._well_named = _named(tree)
        self._nodes = list(nodes(tree))
        self._date_parts = {
            id(part)
            for node in self._nodes
            if node.get("function_name") in _TAKE_A_PART
            for part in _arguments(node)[:1]
        }

    def run(self) -> None:
        for node in reversed(self._nodes):  # so that each knows whether those inside it name a column
            for place in self._places(node):
                self._take(place)
        has_the_habit = bool(self.notes)
        values = {id(value) for node in self._nodes for value in _values(node)}
        for node in filter(self._is_name, self._nodes):
            name = _text(node)
            if has_the_habit and id(node) not in values and name.lower() not in self._well_named:
                self._take(node)
            else:
                self.notes.append(f"{text(name)} was taken as text. For the column, write {quoted(name)}.")

    def _take(self, node: Node) -> None:
        if (name := _text(node)) and name != "*":
            node.update({"class": "COLUMN_REF", "type": "COLUMN_REF", "column_names": [name]})
            del node["literal"]
            self.notes.append(f"{text(name)} was taken as the column {quoted(name)}.")

    def _is_name(self, node: Node) -> bool:
        return _text(node).lower() in self._columns and id(node) not in self._date_parts

    def _places(self, node: Node) -> Iterator[Node]:
        """The parts of this node that, if they are text, must be names."""
        yield from node.get("group_expressions", ())
        yield from node.get("partitions", ())
        yield from (order["expression"] for order in node.get("orders", ()))
        kind, function = node.get("class"), node.get("function_name")
        parts = _arguments(node) or node.get("children", [])
        if function in _AGGREGATES and parts:
            yield parts[0]
            yield from filter(self._is_name, _outcomes(parts[0]) if function in _SUMS else ())
        elif kind == "COMPARISON" and not _named(sides := [node["left"], node["right"]]):
            # Where neither is a name, the error for a wrong column is better than no rows.
            yield from [*filter(self._is_name, sides)][:1] or sides[: bool(_text(sides[1]))]
        elif kind in ("CAST", "BETWEEN"):
            yield from filter(self._is_name, [node.get("child") or node["input"]])
        elif function in _ARITHMETIC:
            yield from filter(self._is_name, parts)
        elif kind in ("FUNCTION", "WINDOW", "OPERATOR") and not _named(parts):
            yield from [*filter(self._is_name, parts)][:1]
        elif node.get("type") == "SELECT_NODE":
            labels = {id(value) for value in _values(node)}
            grouped, beside = _named(node["group_expressions"]), _named(node["select_list"])
            for item in node["select_list"]:
                name = _text(item).lower()
                is_new = self._is_name(item) and name not in (self._well_named if item["alias"] else beside)
                if name in grouped or (is_new and id(item) not in labels):
                    yield item
