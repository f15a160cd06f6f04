"""Renders Markdown as it streams, in time that grows no faster than the text.

A renderer of whole documents starts again at every chunk. This one settles each line when it ends,
and remembers only the block that it is in. Line breaks stay where the model put them.
"""

from __future__ import annotations

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

from treadle.cli.sanitise import plain
from treadle.cli.spans import Highlighter, inline

LONG_LINE = 1500  # Past this many characters, the start of a line is settled without waiting for its end.
TABLE_ROWS = 200  # A table is held back to size its columns, but only for this many rows.

_DIM = Style(dim=True)
_FENCE = re.compile(r"(?P<indent>\s*(?:[-*+] |\d+[.)] )?)(?P<mark>`{3,}|~{3,})\s*(?P<language>[^\s`]*)[^`]*")
_HEADING = re.compile(r" {0,3}(#{1,6}) +")
_RULE = re.compile(r" {0,3}([-*_])( *\1){2,} *")
_LEAD = re.compile(r"(?P<quotes>(?: {0,3}> ?)*)(?P<indent> *)(?P<marker>[-*+] +|\d{1,9}[.)] +)?")
_DIVIDER = re.compile(r":?-+:?")


@dataclass
class _Code:
    mark: str
    highlighter: Highlighter


class MarkdownStream:
    """`feed` and `finish` return lines that will not change; `unsettled` is how the rest looks so far."""

    def __init__(self, width: int, colour: bool) -> None:
        self._width = width
        self._colour = colour
        self._console = Console(file=io.StringIO(), width=width, height=25)
        self._partial = ""
        self._code: _Code | None = None
        self._table: list[str] = []
        self._margin: str | None = None  # of a long line whose start is already settled
        self._started = self._gap = False

    def feed(self, text: str) -> list[str]:
        *lines, self._partial = (self._partial + text).split("\n")
        settled = []
        for line in lines:
            if len(line) > LONG_LINE:
                rows, line = self._settle_start(line)
                settled += rows
            settled += self._settle(line.removesuffix("\r"))
            self._margin = None
        if len(self._partial) > LONG_LINE:
            rows, self._partial = self._settle_start(self._partial)
            settled += rows
        return settled

    def finish(self) -> list[str]:
        return (self.feed("\n") if self._partial else []) + self._end_table()

    def unsettled(self) -> list[str]:
        if self._code:
            return self._laid_out(Highlighter("").line(self._partial)) if self._partial else []
        waiting = [*self._table[-5:], self._partial]
        rows = [row for line in waiting if line.strip() for row in self._prose(line)]
        return [""] * self._gap + rows if rows else []

    def _settle(self, line: str) -> list[str]:
        if self._code:
            if line.strip().startswith(self._code.mark) and not line.strip().strip(self._code.mark[0]):
                self._code = None
                return self._dimmed(line)
            return self._unwrapped(self._code.highlighter.line(line))
        if self._margin is not None:
            return self._prose(line) if line.strip() else []
        if line.lstrip().startswith("|"):
            rows = self._end_table() if len(self._table) >= TABLE_ROWS else []
            self._table.append(line)
            return rows
        rows = self._end_table()
        if not line.strip():
            self._gap = self._started
            return rows
        if fence := _FENCE.fullmatch(line):
            self._code = _Code(fence["mark"], Highlighter(fence["language"] if self._colour else ""))
            return rows + self._spaced(self._dimmed(line))
        return rows + self._spaced(self._prose(line))

    def _settle_start(self, line: str) -> tuple[list[str], str]:
        """Settle a long line in pieces, and return what is left of it."""
        rows, at = self._end_table(), 0
        while len(line) - at > LONG_LINE:
            piece = line[at : at + LONG_LINE]
            if self._code:
                piece = piece[: max(1, LONG_LINE // self._width) * self._width]
                rows += self._unwrapped(Highlighter("").line(piece))
            else:
                piece = self._whole_rows(piece)
                rows += self._spaced(self._prose(piece))
                self._margin = self._parts(piece)[1]
            at += len(piece)
        return rows, line[at:]

    def _whole_rows(self, piece: str) -> str:
        """Leave the last, short row for the next piece to fill, and any span that is still open."""
        last_row = inline(piece, self._colour).wrap(self._console, self._room(self._parts(piece)[1]))[-1]
        cut = piece.rfind(" ", 0, len(piece) - len(last_row.plain)) + 1
        for mark in ("**", "`"):
            if piece.count(mark, 0, cut) % 2:
                cut = piece.rfind(mark, 0, cut)
        return piece[:cut] if cut > len(piece) // 2 else piece

    def _spaced(self, rows: list[str]) -> list[str]:
        gap, self._gap, self._started = self._gap, False, True
        return [""] * gap + rows

    def _parts(self, line: str) -> tuple[str, str, str]:
        """What goes before the line's first row, what goes before the others, and the text."""
        if self._margin is not None:
            return self._margin, self._margin, line
        line = line.expandtabs(4)
        lead = _LEAD.match(line)
        assert lead  # Every part of the pattern is optional.
        edge = ("│ " * lead["quotes"].count(">") + lead["indent"])[: self._width // 2]
        marker = re.sub(r"^[-*+]", "•", re.sub(" +", " ", lead["marker"] or ""))
        return edge + marker, edge + " " * len(marker), line[lead.end() :]

    def _room(self, margin: str) -> int:
        return max(4, self._width - len(margin))

    def _prose(self, line: str) -> list[str]:
        if _RULE.fullmatch(line):
            return self._dimmed("─" * self._width)
        first, margin, rest = self._parts(line)
        heading = _HEADING.match(rest) if self._colour and self._margin is None else None
        text = inline(rest[heading.end() :] if heading else rest, self._colour)
        if heading:
            text.stylize("bold underline" if heading[1] == "#" else "bold")
        room = self._room(margin)
        fits = text.cell_len <= room and text.plain.isprintable()
        lines = []
        for at, row in enumerate([text] if fits else text.wrap(self._console, room, overflow="fold")):
            row.rstrip()
            lines.append(self._ansi([Segment(margin if at else first, _DIM), *row.render(self._console)]))
        return lines

    def _end_table(self) -> list[str]:
        lines, self._table = self._table, []
        if not lines:
            return []
        cells = [re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|")) for line in lines]
        is_table = len(cells) > 1 and all(_DIVIDER.fullmatch(cell.strip()) for cell in cells[1])
        # Squeezed into too few columns of the window, cells would lose their text.
        if not is_table or max(map(len, cells)) * 8 > self._width:
            return self._spaced([row for line in lines for row in self._prose(line)])
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, border_style="dim")
        header, dividers, *body = ([cell.strip() for cell in row] for row in cells)
        for at in range(max(map(len, cells))):
            right = re.fullmatch("-+:", dividers[at]) if at < len(dividers) else None
            title = inline(header[at] if at < len(header) else "", self._colour)
            table.add_column(title, overflow="fold", justify="right" if right else "left")
        for row in body:
            table.add_row(*(inline(cell, self._colour) for cell in row))
        return self._spaced([row.rstrip() for row in self._laid_out(table)])

    def _laid_out(self, renderable: RenderableType) -> list[str]:
        return [self._ansi(row) for row in self._console.render_lines(renderable, pad=False)]

    def _unwrapped(self, line: Text) -> list[str]:
        """Wrapping is left to the terminal, so that code can be copied as it was written."""
        line.expand_tabs()
        return [self._ansi(line.render(self._console))]

    def _dimmed(self, line: str) -> list[str]:
        return [self._ansi([Segment(plain(line).expandtabs(4), _DIM)])]

    def _ansi(self, row: Iterable[Segment]) -> str:
        colours = ColorSystem.STANDARD if self._colour else None
        return "".join(style.render(text, color_system=colours) if style else text for text, style, _ in row)
