"""Which tools change things. Of one that does not declare itself read-only, the model is asked once."""

from __future__ import annotations

from collections.abc import Sequence

from treadle.core.effects import Flow
from treadle.core.request import ToolSpec
from treadle.core.text import shorten
from treadle.guided.signatures import parameters
from treadle.guided.step import logger
from treadle.models.control_tokens import defuse
from treadle.models.selfhosted.completion import Completer, Frame

_QUESTION = """Does each function only read (it finds, lists, shows or computes something), or does it write \
(it creates, changes, deletes, books, pays, sends, saves or operates something)?"""
_ANSWERS = """find_loans(name): List a member's loans. -> reads
renew(loan_id, days): Renew a loan. -> writes
salle_reserver(heure): Réserve une salle. -> writes
buchSuchen(titel): Sucht Bücher nach Titel. -> reads
mail(to, text): email someone -> writes
circle_area(radius): Calculate the area of a circle. -> reads
check_in(member): Check a member in at the desk. -> writes
listar_multas(): Devuelve todas las multas. -> reads
getReceipt(fine_id): Pays the fine and returns a receipt. -> writes
shf_q(s): qty on shelf -> reads
door(state): front door on/off -> writes
times(x, y): Multiply x by y. -> reads
cp_mv(c, shf): move copy to shelf -> writes
forecast_visits(month): Predict and generate the number of visits. -> reads
"""
_SURELY_READS = 0.9  # A tool that is wrongly thought to read could run unasked.


def find_actions(model: Completer, frame: Frame, tools: Sequence[ToolSpec]) -> Flow[frozenset[str]]:
    start = f"{frame.opening}Answer briefly.{frame.to_user}{_QUESTION}{frame.to_assistant}{_ANSWERS}"
    actions = set()
    for tool in tools:
        if not tool.read_only:
            about = shorten(" ".join(tool.description.split()), 300)
            line = defuse(f"{tool.name}({', '.join(parameters(tool)['properties'])}): {about} ->")
            if (yield from model.recall(start + line, _writes(model, start, line))):
                actions.add(tool.name)
    return frozenset(actions)


def _writes(model: Completer, start: str, line: str) -> Flow[bool]:
    yield from model.preload([start])
    reads = (yield from model.weigh(start + line, [" reads", " writes"]))[" reads"]
    logger.debug("%s reads: %.2f", line, reads)
    return reads < _SURELY_READS
