"""Stand-in tools for a repair shop, a bank account, a smart home and a French bakery."""

import re
from typing import Literal

from records import fold, matches, pick

from treadle import tool
from treadle.toolbox import calculate as calculate

# Repair shop

_JOBS = {
    "RO-4127": {
        "customer": "Nadia Ferris",
        "car": "Toyota Yaris",
        "work": "brake pads",
        "status": "ready",
        "mechanic": "Osvaldo",
        "total": 238.5,
    },
    "RO-4133": {
        "customer": "Tom Okafor",
        "car": "Ford Transit",
        "work": "clutch",
        "status": "in progress",
        "mechanic": "Priya",
        "total": 940,
    },
    "RO-4140": {
        "customer": "Tom Okafor",
        "car": "Honda Civic",
        "work": "oil change",
        "status": "booked",
        "mechanic": "Lennart",
        "total": 85,
    },
    "RO-4152": {
        "customer": "Lucia Brandt",
        "car": "Fiat Panda",
        "work": "battery",
        "status": "booked",
        "mechanic": "Priya",
        "total": 164,
    },
}
_PARTS = {
    "BP-220": {"name": "brake pads", "in_stock": 3, "price": 46.5},
    "OF-118": {"name": "oil filter", "in_stock": 27, "price": 8.75},
    "WB-600": {"name": "wiper blade", "in_stock": 14, "price": 12},
    "AL-905": {"name": "alternator", "in_stock": 0, "price": 215},
}


@tool(read_only=True)
def find_jobs(customer_name: str) -> list[dict]:
    """Find a customer's repair jobs.

    Args:
        customer_name: First name, last name or both.
    """
    return [
        {"job_id": key, "customer": job["customer"], "car": job["car"]}
        for key, job in _JOBS.items()
        if matches(customer_name, job["customer"])
    ]


@tool(read_only=True)
def get_job(job_id: str) -> dict:
    """Get a repair job's status, mechanic and total.

    Args:
        job_id: The repair order number, e.g. RO-1000.
    """
    return {"job_id": job_id.upper(), **pick(_JOBS, job_id, "job")}


@tool(read_only=True)
def get_part(part_number: str) -> dict:
    """Get the stock level and unit price of a part.

    Args:
        part_number: The catalogue number, e.g. XX-100.
    """
    return {"part_number": part_number.upper(), **pick(_PARTS, part_number, "part")}


def order_part(part_number: str, quantity: int, shipping: Literal["standard", "express"] = "standard"):
    """Order a part from the supplier.

    Args:
        part_number: The catalogue number.
        quantity: How many to order.
        shipping: How fast it should come.
    """
    part = pick(_PARTS, part_number, "part")
    if part["name"] == "alternator":
        raise RuntimeError("The supplier rejected the order: this part is discontinued")
    return {"purchase_order": "PO-7718", "part": part["name"], "quantity": quantity, "shipping": shipping}


def cancel_job(job_id: str, reason: str | None = None) -> dict:
    """Cancel a repair job.

    Args:
        job_id: The repair order number.
        reason: Why, if the customer said.
    """
    return {"job_id": job_id.upper(), "car": pick(_JOBS, job_id, "job")["car"], "status": "cancelled"}


def text_customer(job_id: str, message: str) -> dict:
    """Send a text message to the customer of a job.

    Args:
        job_id: The repair order number.
        message: The text to send.
    """
    return {"sent": True, "to": pick(_JOBS, job_id, "job")["customer"]}


# Bank

_BALANCES = {"checking": 1842.6, "savings": 7315}
_PAYEES = {501: "Marta Quill", 502: "Harbor Lettings (rent)", 517: "Dev Raman", 523: "Greenleaf Gardening"}
_CARDS = {"4471": "debit", "9038": "credit"}


def getBalance(accountType: Literal["checking", "savings"]):
    """Returns the current balance of an account."""
    return {"accountType": accountType, "balance": _BALANCES[accountType], "currency": "EUR"}


def listPayees():
    """Returns the saved payees with their ids."""
    return [{"payeeId": key, "name": name} for key, name in _PAYEES.items()]


def listTransactions():
    """Returns this month's transactions on the checking account."""
    rows = [
        (2, "Harbor Lettings", -875),
        (4, "FreshMart", -62.4),
        (7, "Voltia Energy", -118),
        (9, "FreshMart", -48.35),
        (11, "Salary", 2460),
        (13, "FreshMart", -91.1),
    ]
    return [{"dayOfMonth": day, "description": text, "amount": amount} for day, text, amount in rows]


def sendPayment(payeeId: int, amount: float, reference: str = ""):
    """Pays a saved payee from the checking account. The amount is in EUR."""
    if payeeId not in _PAYEES:
        return {"error": "Unknown payeeId"}
    if payeeId == 523:
        return {"error": "Payment rejected: the recipient's account is closed"}
    if not 0 < amount <= _BALANCES["checking"]:
        return {"error": "Invalid amount or insufficient funds"}
    return {"status": "sent", "to": _PAYEES[payeeId], "amount": amount, "reference": reference}


def moveMoney(
    fromAccount: Literal["checking", "savings"], toAccount: Literal["checking", "savings"], amount: float
):
    """Moves money between the user's own accounts."""
    if fromAccount == toAccount or not 0 < amount <= _BALANCES[fromAccount]:
        return {"error": "Invalid transfer"}
    return {"status": "done", "from": fromAccount, "to": toAccount, "amount": amount}


def freezeCard(lastFour: str):
    """Freezes a card, given its last four digits."""
    if lastFour not in _CARDS:
        return {"error": "No such card"}
    return {"status": "frozen", "card": f"{_CARDS[lastFour]} {lastFour}"}


# Smart home

_ROOMS = {"living": 21, "bedroom": 16, "kitchen": 23, "attic": 12}
_ALARMS = {3: "06:15 gym", 7: "07:40 school run", 12: "21:30 pills"}
_Room = Literal["living", "bedroom", "kitchen", "attic"]


@tool(read_only=True)
def tmp_rd(rm: _Room) -> str:
    """read room temp, deg C"""
    return f"{rm}: {_ROOMS[rm]} C"


@tool(read_only=True)
def alm_ls() -> str:
    """list alarms (id, time, label)"""
    return "\n".join(f"id={key} {text}" for key, text in _ALARMS.items())


def tmp_set(rm: _Room, deg: float) -> str:
    """set room thermostat, deg C"""
    if rm == "attic":
        raise ConnectionError("attic thermostat offline")
    return f"ok {rm} target {deg:g} C"


def alm_add(t: str, lbl: str = "") -> str:
    """add alarm. t = 24h HH:MM, e.g. 13:05"""
    if not re.fullmatch(r"([01]?\d|2[0-3]):[0-5]\d", t):
        raise ValueError("t must be HH:MM")
    return f"ok alarm added {t} {lbl}".strip()


def alm_rm(aid: int) -> str:
    """delete alarm by id"""
    return f"ok deleted {pick(_ALARMS, aid, 'alarm')}"


def lgt(rm: _Room, st: Literal["on", "off"]) -> str:
    """switch room lights"""
    return f"ok {rm} lights {st}"


# Bakery

_PRODUITS = {"croissant": (1.3, 42), "baguette": (1.15, 65), "brioche": (5.8, 4), "macaron": (1.85, 120)}
_COMMANDES = {
    318: {"client": "Hélène Roux", "produit": "brioche", "quantite": 3, "retrait": "samedi 10:45"},
    324: {"client": "Paul Whitby", "produit": "macaron", "quantite": 36, "retrait": "vendredi 11:00"},
    331: {"client": "Inês Carvalho", "produit": "croissant", "quantite": 18, "retrait": "dimanche 08:00"},
    340: {"client": "Karim Belaid", "produit": "baguette", "quantite": 25, "retrait": "samedi 07:00"},
}
_Produit = Literal["croissant", "baguette", "brioche", "macaron"]


def fiche_produit(produit: _Produit):
    """Donne le prix unitaire et le stock d'un produit."""
    prix, stock = _PRODUITS[produit]
    return {"produit": produit, "prix_eur": prix, "stock": stock}


def chercher_commandes(client: str = ""):
    """Cherche les commandes par nom de client, par exemple « Dupont ». Sans nom, les liste toutes."""
    return [
        {"numero": numero, **commande}
        for numero, commande in _COMMANDES.items()
        if not fold(client) or matches(client, commande["client"])
    ]


def creer_commande(client: str, produit: _Produit, quantite: int):
    """Enregistre une nouvelle commande au nom d'un client."""
    return {"numero": 357, "client": client, "produit": produit, "quantite": quantite, "etat": "enregistrée"}


def annuler_commande(numero: int):
    """Annule une commande à partir de son numéro."""
    if numero not in _COMMANDES:
        return {"error": "Commande introuvable"}
    if numero == 340:
        return {"error": "Annulation refusée : la commande est déjà en fabrication"}
    return {"numero": numero, "etat": "annulée"}


def changer_prix(produit: _Produit, prix_eur: float):
    """Modifie le prix unitaire d'un produit."""
    return {"produit": produit, "prix_eur": prix_eur, "etat": "modifié"}
