"""What the model says, once, of each tool: whether it changes things, and which arguments are ids."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import NamedTuple

from treadle.core.effects import Flow
from treadle.core.request import ToolSpec
from treadle.core.text import shorten
from treadle.guided.quizzes import Quiz
from treadle.guided.signatures import is_choice, parameters
from treadle.models.control_tokens import defuse
from treadle.models.selfhosted.completion import Completer, Frame

logger = logging.getLogger("treadle.guided")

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
pay(to, sum): Send money. -> writes
- to: value
- sum: value
save_file(path, text): Write a file. -> writes
- path: value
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
voir_fiche(numero): Affiche un lecteur, ses prêts et ce qu'il doit payer. -> reads
cur(): open rooms + heads per floor -> reads
hold_add(bc): put copy on hold list, e.g. bc=b9 -> writes
- bc: id
comprar(codigo, copias): Compra un título del catálogo. -> writes
- codigo: id
- copias: value
fach_oeffnen(fach): Öffnet ein Schließfach. -> writes
- fach: id
""",
)
_SURELY, _PROBABLY = 0.9, 0.5


class Effects(NamedTuple):
    actions: dict[str, set[str]]  # the tools that change things, each with its parameters that are ids
    unsure: set[str]  # those that only probably do not


def find_effects(model: Completer, frame: Frame, tools: Sequence[ToolSpec]) -> Flow[Effects]:
    start = _EFFECTS.alone(frame)

    def says(line: str, option: str, other: str, least: float) -> Flow[bool]:
        def ask() -> Flow[bool]:
            yield from model.preload([start])
            share = (yield from model.weigh(start + line, [option, other]))[option]
            logger.debug("%s%s %.2f", line[-60:], option, share)
            return share >= least

        return model.recall(f"{start}{line}{least}", ask())

    effects = Effects({}, set())
    for tool in (tool for tool in tools if not tool.read_only):
        schema, about = parameters(tool), shorten(" ".join(tool.description.split()), 300)
        line = defuse(f"{tool.name}({', '.join(schema['properties'])}): {about} ->")
        if (yield from says(line, " reads", " writes", _SURELY)):
            continue
        if (yield from says(line, " reads", " writes", _PROBABLY)):
            effects.unsure.add(tool.name)
            continue
        effects.actions[tool.name] = set()
        for key in schema.get("required", ()):
            asked = f"{line} writes\n- {defuse(key)}:"
            if not (
                is_choice(schema["properties"].get(key))
                or (yield from says(asked, " value", " id", _PROBABLY))
            ):
                effects.actions[tool.name].add(key)
    return effects
