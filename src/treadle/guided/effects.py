"""What the model says, once, of each tool: whether it changes things, and which arguments are ids."""

from __future__ import annotations

from collections.abc import Sequence

from treadle.core.effects import Flow
from treadle.core.request import ToolSpec
from treadle.core.text import shorten
from treadle.guided.quizzes import Quiz
from treadle.guided.signatures import is_choice, parameters
from treadle.guided.step import Actions, logger
from treadle.models.control_tokens import defuse
from treadle.models.selfhosted.completion import Completer, Frame

_EFFECTS = Quiz(
    """Does each function only read (it finds, lists, shows or computes something), or does it write \
(it creates, changes, deletes, books, pays, sends, saves or operates something)? If it writes, is each \
argument an id (the code or number of an existing record) or a plain value?""",
    """find_loans(name): List a member's loans. -> reads
renew(loan_id, days): Renew a loan. -> writes
- loan_id: id
- days: value
salle_reserver(heure, places): Réserve une salle. -> writes
- heure: value
- places: value
buchSuchen(titel): Sucht Bücher nach Titel. -> reads
mail(to, text): email someone -> writes
- to: value
- text: value
circle_area(radius): Calculate the area of a circle. -> reads
check_in(member_no, note): Check a member in at the desk. -> writes
- member_no: id
- note: value
listar_multas(): Devuelve todas las multas. -> reads
getReceipt(amount, fineRef): Pays the fine and returns a receipt. -> writes
- amount: value
- fineRef: id
shf_q(s): qty on shelf -> reads
door(room, state): door on/off -> writes
- room: value
- state: value
times(x, y): Multiply x by y. -> reads
cp_mv(cid, shelf_name): move copy to shelf -> writes
- cid: id
- shelf_name: value
export(path): Save the catalogue. -> writes
- path: value
forecast_visits(month): Predict and generate the number of visits. -> reads
anular(numero): Anula un pedido. -> writes
- numero: id
""",
)
_SURELY_READS = 0.9  # A tool that is wrongly thought to read could run unasked.
_SURELY_A_VALUE = 0.5


def find_actions(model: Completer, frame: Frame, tools: Sequence[ToolSpec]) -> Flow[Actions]:
    start = _EFFECTS.alone(frame)

    def says(line: str, option: str, other: str, least: float) -> Flow[bool]:
        yield from model.preload([start])
        share = (yield from model.weigh(start + line, [option, other]))[option]
        logger.debug("%s%s %.2f", line[-60:], option, share)
        return share >= least

    actions: dict[str, set[str]] = {}
    for tool in (tool for tool in tools if not tool.read_only):
        schema, about = parameters(tool), shorten(" ".join(tool.description.split()), 300)
        line = defuse(f"{tool.name}({', '.join(schema['properties'])}): {about} ->")
        if (yield from model.recall(start + line, says(line, " reads", " writes", _SURELY_READS))):
            continue
        actions[tool.name] = set()
        for key in schema.get("required", ()):
            if not is_choice(schema["properties"].get(key)):
                asked = f"{line} writes\n- {defuse(key)}:"
                if not (
                    yield from model.recall(start + asked, says(asked, " value", " id", _SURELY_A_VALUE))
                ):
                    actions[tool.name].add(key)
    return actions
