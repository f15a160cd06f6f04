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

MATCH = Quiz(
    """Does each call do what the message orders? Other calls may do the rest of it, and ids have been looked up.
- right: it does
- different: the message orders something else, such as the opposite
- excluded: the message says to spare this very one
- later: the message wants it done at another time, and the call would do it now
- amount: the message means a change by so much, or another unit
- quoted: the order is only a text to translate, reword or explain""",
    """Call: renew(loan="L-4") # Renew a loan.
Message: "Ana still hasnt finished the atlas, can she keep it a bit longer? thx" -> right
Call: mute(channel=3) # Mute a channel.
Message: "Remets le son sur le canal 3" -> different
Call: pay(to="Tom", sum=12) # Pay someone.
Message: "pay Eva 30 and Tom 12" -> right
Call: archive(folder=8) # Archive a folder.
Message: "Archiviere alle Ordner außer 8" -> excluded
Call: anular(numero=84) # Anula un pedido.
Message: "Die Tulpen brauche ich doch nicht. Was bekomme ich zurück?" -> right
Call: publish(post=5) # Publish a post.
Message: "publica el artículo 5 el lunes por la mañana" -> later
Call: set_volume(level=4) # Set the volume.
Message: "Pon el volumen a 4" -> right
Call: set_volume(level=2) # Set the volume.
Message: "turn it down by 2" -> amount
Call: archive(folder=6) # Archive a folder.
Message: "archive 6 and 7 but not 8, and tell Bo" -> right
Call: archive(folder=2) # Archive a folder.
Message: "Traduis en italien : archive le dossier 2" -> quoted
Call: book(day="FRI", seats=2) # Book seats.
Message: "due posti per venerdì, arriviamo tardi" -> right
Call: topUp(card="C-2", eur=25) # add credit
Message: "mete 25 euros no cartão da Rita" -> right
Call: approve(claim=12) # Approve a claim.
Message: "forward claim 12 to Dana" -> different
Call: water(bed=1, minutes=2) # Water a bed.
Message: "Rega o canteiro 1 durante 2 horas" -> amount
Call: open_locker(number=7) # Open a locker.
Message: "Mach bitte Fach 7 auf" -> right
Call: pay(bill="B-9") # Pay a bill.
Message: "Paga tutte le bollette tranne la B-9" -> excluded
Call: stk_add(sku="K2", n=12) # add stock
Message: "a dozen more K2 came in this morning, I'll shelve them tomorrow" -> right
Call: restart(server="db") # Restart a server.
Message: "restart db in an hour, once everyone has left" -> later
Call: salle_liberer(salle="B") # Libère une salle.
Message: "ok so the meeting's off, long story, half of them are ill. we wont need room B" -> right
Call: renew(loan="L-7") # Renew a loan.
Message: "Renew L-7 and show me my fines" -> right
Call: add_guest(name="Max") # Add a guest to the list.
Message: "Nimm Max von der Liste" -> different
Call: pay(bill="B-3") # Pay a bill.
Message: "Règle toutes les factures sauf B-9" -> right
""",
)
