"""Narrow questions, each asked after examples of its own and away from the conversation.

Within the conversation, a small model mostly agrees with what it has already written.
"""

# ruff: noqa: E501
from __future__ import annotations

from typing import NamedTuple

from treadle.models.selfhosted.completion import Frame


class Quiz(NamedTuple):
    question: str
    answers: str

    def after(self, start: str, frame: Frame) -> str:
        return f"{start}{frame.to_user}{self.question}{frame.to_assistant}{self.answers}"

    def alone(self, frame: Frame) -> str:
        return self.after(f"{frame.opening}Answer briefly.", frame)


LANGUAGE = Quiz(
    "Which language is each message written in?",
    """"is the risotto ai funghi vegan?" -> English
"Mets le stock de Widget Pro à zéro" -> French
"Jürgen Müller needs two more days" -> English
"quanto costa il day pass" -> Italian
""",
)

KIND = Quiz(
    """What is each message to an assistant?
- order: it is to change, book, send, buy, cancel or record something, even if a story or a question comes too
- conditional: such an order, but only if something turns out to be true
- question: it is only to look something up, check it or calculate it
- draft: it is only to write, reword or translate a text for me to see
- remark: chat, a what-if, or what not to do""",
    """"two tickets for friday 8pm pls. which door do we use" -> order
"my boss is breathing down my neck, he needs both invoices added up, just the one figure" -> question
"Regarde le solde, et s'il dépasse 200 fais le virement, sinon laisse." -> conditional
"write a short text I can send to Bo telling him to pay bill 12" -> draft
"Ich war eben oben (Aufzug kaputt, puh). Der Drucker geht wieder, bitte die Meldung schließen." -> order
"Was wäre, wenn ich das Abo kündigen würde? Nur so aus Neugier." -> remark
"la signora Neri ha chiamato, era di corsa, vuole due torte in più. ci pensi tu? il codice non ce l'ho" -> order
"¿dónde está mi paquete?? llevo toda la mañana esperando, luego bajo a por él" -> question
"if theres fewer than 5 left get more in, if not just tell me how many" -> conditional
"hi, sorry to bother you, the blue one doesnt fit, not the red, can you get it sent back" -> order
"Traduz para francês: «cancela a minha reserva 44»." -> draft
"Schau mal nach, wer morgen Dienst hat und wer übermorgen, ich bring dann den Schlüssel vorbei" -> question
"Surtout ne supprime pas le dossier 7, je m'en sers encore." -> remark
"Annule le billet 31, on ne part plus. Combien je récupère ?" -> order
"Check whether Max is on the list. If he isn't, add him." -> conditional
"make this sound nicer for the report: 'deleted the old files, restarted everything'" -> draft
"we moved it last week and then cancelled it anyway, what a mess" -> remark
"Quanto verrebbe se ne prendessi sei, con la spedizione? Per ora non ordinare." -> question
"email ida@example.org that I'm running late" -> order
"Mándale el aviso a Eva, pero solo si aún no ha pagado." -> conditional
"Redacta una nota para el casero pidiendo que cambie la cerradura, ya se la mando yo." -> draft
"tell me if order 9 has shipped, ill go and fetch it" -> question
"acho que tenho uma multa em atraso, nem sei qual, que vergonha, podes pagar?" -> order
""",
)

CLAUSE = Quiz(
    "Is each phrase a condition (if, only if, unless, provided that), or just a detail of an order?",
    """"wenn noch Platz ist" -> condition
"express shipping on all of them" -> detail
"pour le compte de Jean" -> detail
"only if it's free" -> condition
"la que compré ayer" -> detail
"a meno che non piova" -> condition
"if you don't mind" -> detail
"so long as Kim agrees" -> condition
"the one that is overdue" -> detail
"se a sala for grande" -> condition
"si quedan menos de 4" -> condition
"auch wenn es mehr kostet" -> detail
"NOT the red one" -> detail
""",
)

NOT_STATED = "not stated"
VALUE = Quiz(
    "Each message asks for a function. What does it give for the last argument? It may be in other words, "
    f'or in another language. If the message leaves it open, answer "{NOT_STATED}".',
    """"rallonge la location 7 de deux jours stp, j'ai pas le contrat ici"
extend(rental=7, days: int)? -> 2
"van 3 is staying longer, can you extend it"
extend(rental=3, days: int)? -> not stated
"the mug came in pieces, send it back"
return_item(why: "late"|"brk"|"other")? -> brk
"Quiero pedir unas pizzas para esta noche, somos muchos."
order(dish="pizza", count: int)? -> not stated
"book a wash for car 12, let me find out which kind they want"
waesche_buchen(auto=12, art: "innen"|"aussen"|"komplett")? -> not stated
"car 12 needs cleaning on the outside and car 15 on the inside"
waesche_buchen(auto=15, art: "innen"|"aussen"|"komplett")? -> innen
"Stell die Lautstärke so ein, wie Jonas es gestern wollte."
volume(level: int)? -> not stated
"get half a dozen of item 40 in"
restock(item=40, qty: int)? -> 6
"Marca a aula para quarta-feira."
book_lesson(day: "MON"|"TUE"|"WED"|"THU"|"FRI")? -> WED
"Prenotami una lezione di tennis."
book_lesson(day: "MON"|"TUE"|"WED"|"THU"|"FRI")? -> not stated
"wake me at half past six"
alarm(time: str)? -> 06:30
"give key 4 to that tall guy from yesterday"
hand_over(key=4, person: str)? -> not stated
"Devuélvele todo lo que pagó."
refund(amount: float)? -> all that was paid
"I'd like to report my weight for today"
log_weight(kg: float)? -> not stated
""",
)
