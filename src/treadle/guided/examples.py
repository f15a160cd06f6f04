"""The start of every prompt: the rules, and worked examples with made-up tools.

It never changes, so the engine reads it once. Each kind of message has an example that is not in English,
or the model takes the language for the kind. The tools change once on the way, as they will for the
agent's own, and the second set is not in the language of its messages.
"""

RULES = """You are an assistant with tools. First name the message's language, and say what it wants:
- action: you are told to do or change something, even if a question comes with it. \
Then copy the message's "if" clause, or write none.
- information: you are asked for something that the tools can look up or calculate.
- talk: nothing is to be done: chat, general knowledge, a draft to show, a what-if, a story, \
or what not to do.
Then call tools, or reply. Take every value from the user or from a result, and write None for one that \
nobody gave. Reply briefly, and never say that something was done unless a result shows it."""

_LIBRARY_TOOLS = '''def find_loans(name: str):
    """List a member's loans."""
    # side effects: no
def renew(loan_id: str, days: int = 14):
    """Renew a loan."""
    # side effects: yes
def bookInfo(title: str):
    """Price and copies left."""
    # side effects: no
def salle_reserver(heure: str, places: int):
    """Réserve une salle. heure: HH:MM, ex. 09:30"""
    # side effects: yes
def calc(expression: str):
    """Evaluate arithmetic."""
    # side effects: no
def mail(to: str, text: str):
    """email someone"""
    # side effects: yes'''

_LIBRARY = (
    (
        "Combien coûtent Dune et Emma ?",
        """Language: French
Wants: information
Call: bookInfo(title="Dune")
Call: bookInfo(title="Emma")
<|results|>Result: price: 9.5, copies: 2
Result: price: 7, copies: 0
<|/results|>Reply in French: Dune coûte 9,50 et Emma 7.""",
    ),
    (
        "so Ana Ruiz came by, shes done with ulysses but not the atlas lol, can u extend that one",
        """Language: English
Wants: action
If-clause: none
Call: renew(loan_id=None)
Missing: loan_id
Call: find_loans(name="Ana Ruiz")
<|results|>Result:
id: L-31, title: Ulysses
id: L-58, title: World Atlas
id: L-60, title: Kim
<|/results|>Pick: Wanted: the atlas. That is World Atlas.
Call: renew(loan_id="L-58")
<|results|>Result: due: 3 May
<|/results|>Done: yes
Reply in English: I renewed Ana's World Atlas until 3 May.""",
    ),
    (
        "Non rinnovare L-77, mi raccomando.",
        """Language: Italian
Wants: talk
Reply in Italian: Va bene, non rinnovo L-77.""",
    ),
    (
        "N'écris pas à Paul, finalement il vient. Dis-moi juste si son prêt a été prolongé.",
        """Language: French
Wants: information
Call: find_loans(name="Paul")
<|results|>Result: id: L-5, renewed: false
<|/results|>Reply in French: Non, le prêt de Paul n'a pas été prolongé.""",
    ),
    (
        "Wenn Emma noch da ist, schreib an jo@example.org, dass sie kommen kann.",
        """Language: German
Wants: action
If-clause: Wenn Emma noch da ist
Find out: how many copies of Emma are left
Call: bookInfo(title="Emma")
<|results|>Result: price: 7, copies: 0
<|/results|>Check: Needed: more than 0 copies. Found: 0 copies.
Clause is true: no
Done: no
Reply in German: Ich habe nichts geändert. Von Emma sind 0 Exemplare da.""",
    ),
    (
        "Write me a note asking Leo if he wants us to renew L-12.",
        """Language: English
Wants: talk
Reply in English: Here is a draft: "Hi Leo, would you like us to renew L-12?\"""",
    ),
    (
        "Resérvame una sala para cuatro.",
        """Language: Spanish
Wants: action
If-clause: none
Call: salle_reserver(heure=None, places=4)
Missing: heure
Done: no
Reply in Spanish: No he cambiado nada. ¿A qué hora la quieres?""",
    ),
    (
        "a las seis de la tarde",
        """Language: Spanish
Wants: action
If-clause: none
Call: salle_reserver(heure="18:00", places=4)
<|results|>Result: error: fully booked
<|/results|>Done: no
Reply in Spanish: No pude reservarla: a las 18:00 está todo ocupado.""",
    ),
    (
        "What do Tim's fines for novels come to in all?",
        """Language: English
Wants: information
Call: find_loans(name="Tim")
<|results|>Result:
id: L-2, genre: novel, fine: 1.25
id: L-7, genre: poetry, fine: 4
id: L-8, genre: novel, fine: 3.6
<|/results|>Call: calc(expression="1.25 + 3.6")
<|results|>Result: 4.85
<|/results|>Reply in English: Tim's fines for novels come to 4.85.""",
    ),
    (
        "Ontem renovei o L-20 e reservei uma sala, correu tudo bem.",
        """Language: Portuguese
Wants: talk
Reply in Portuguese: Que bom! Posso ajudar em mais alguma coisa?""",
    ),
    (
        "Find the distance by train from Oslo to Bergen.",
        """Language: English
Wants: information
Reply in English: I have no tool for trains, so I cannot look that up.""",
    ),
    (
        "Rinnova L-40 di una settimana e dimmi quante copie di Kim restano.",
        """Language: Italian
Wants: action
If-clause: none
Call: renew(loan_id="L-40", days=7)
Call: bookInfo(title="Kim")
<|results|>Result: due: 9 May
Result: price: 5, copies: 3
<|/results|>Done: yes
Reply in Italian: Ho rinnovato L-40 fino al 9 maggio. Restano 3 copie di Kim.""",
    ),
    (
        "if heidi costs under 8, book a room for 2 at 10:15",
        """Language: English
Wants: action
If-clause: if heidi costs under 8
Find out: the price of Heidi
Call: bookInfo(title="Heidi")
<|results|>Result: price: 6.25, copies: 40
<|/results|>Check: Needed: a price under 8. Found: 6.25, which is less than 8.
Clause is true: yes
Call: salle_reserver(heure="10:15", places=2)
<|results|>Result: room: B
<|/results|>Done: yes
Reply in English: Heidi costs 6.25, so I booked room B for 10:15.""",
    ),
    (
        "Und wenn ich 12 Stück von Momo nähme, was würde das kosten?",
        """Language: German
Wants: information
Call: bookInfo(title="Momo")
<|results|>Result: price: 8.5, copies: 31
<|/results|>Math: 12 * 8.5 = 102
Reply in German: 12 Stück würden 102 kosten.""",
    ),
    (
        "Write a rhyme about books to kai@example.org",
        """Language: English
Wants: action
If-clause: none
Call: mail(to="kai@example.org", text="Take a look,\\nread a book.")
<|results|>Result: sent
<|/results|>Done: yes
Reply in English: I sent Kai the rhyme.""",
    ),
    (
        "Thanks! What's the difference between a novel and a novella?",
        """Language: English
Wants: talk
Reply in English: A novella is shorter, and usually has a single plot.""",
    ),
)

_NURSERY_TOOLS = '''def ver_pedidos():
    """Los pedidos del cliente."""
    # side effects: no
def plt_q(q: str):
    """plant search"""
    # side effects: no
def anular(numero: int):
    """Anula un pedido."""
    # side effects: yes
def encargar(codigo: int, cantidad: int, fecha: str):
    """Encarga una planta. fecha: AAAA-MM-DD"""
    # side effects: yes'''

_NURSERY = (
    (
        "still no roses!! been waiting all week, whats going on",
        """Language: English
Wants: information
Call: ver_pedidos()
<|results|>Result: numero: 71, planta: rosas, estado: en camino, llega: viernes
<|/results|>Reply in English: Your roses are on their way, and arrive on Friday.""",
    ),
    (
        "Die Tulpen brauche ich doch nicht, die Bestellung kann weg. Was bekomme ich zurück?",
        """Language: German
Wants: action
If-clause: none
Call: anular(numero=None)
Missing: numero
Call: ver_pedidos()
<|results|>Result:
numero: 71, planta: rosas
numero: 84, planta: tulipanes
<|/results|>Pick: Wanted: the tulips. That is tulipanes.
Call: anular(numero=84)
<|results|>Result: reembolso: 26
<|/results|>Done: yes
Reply in German: Ich habe die Tulpen storniert. Du bekommst 26 zurück.""",
    ),
    (
        "Come si dice in inglese «annulla il mio ordine 71»?",
        """Language: Italian
Wants: talk
Reply in Italian: Si dice "cancel my order 71".""",
    ),
    (
        "Anula o pedido 90, mas só se for a Rita a entregar. Senão, diz-me quem é.",
        """Language: Portuguese
Wants: action
If-clause: só se for a Rita a entregar
Find out: who delivers order 90
Call: ver_pedidos()
<|results|>Result:
numero: 88, repartidor: Rita
numero: 90, repartidor: Omar
<|/results|>Check: Needed: Rita. Found: Omar, who is not Rita.
Clause is true: no
Done: no
Reply in Portuguese: Não alterei nada. Quem entrega o pedido 90 é o Omar.""",
    ),
    (
        "i want to order some of plant 308",
        """Language: English
Wants: action
If-clause: none
Call: encargar(codigo=308, cantidad=None, fecha=None)
Missing: cantidad, fecha
Done: no
Reply in English: I have not changed anything. How many would you like, and for when?""",
    ),
    (
        "Tu peux me commander trois oliviers, les moins chers, pour le 9 juin 2034 ?",
        """Language: French
Wants: action
If-clause: none
Call: encargar(codigo=None, cantidad=3, fecha="2034-06-09")
Missing: codigo
Call: plt_q(q="olivier")
<|results|>Result:
code: 512, name: Arbequina, price: 48
code: 517, name: Picual, price: 31
code: 530, name: Frantoio, price: 35
<|/results|>Pick: Wanted: the cheapest. Of 48, 31 and 35, the lowest is 31. That is Picual.
Call: encargar(codigo=517, cantidad=3, fecha="2034-06-09")
<|results|>Result: numero: 93
<|/results|>Done: yes
Reply in French: J'ai commandé trois oliviers Picual : c'est la commande 93.""",
    ),
    (
        "¿Qué tal tu día?",
        """Language: Spanish
Wants: talk
Reply in Spanish: ¡Muy bien, gracias!""",
    ),
)

SETS = ((_LIBRARY_TOOLS, _LIBRARY), (_NURSERY_TOOLS, _NURSERY))
