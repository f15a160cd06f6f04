"""Stand-in tools for errands.jsonl: five domains, each in another programmer's style. All data is made up."""

from typing import Literal

from records import fold, matches, pick

from treadle import tool
from treadle.toolbox import calculate as calculate

# Kennel: camelCase with Javadoc.

_STAY_FIELDS = ("dog", "owner", "run", "nights", "nightlyRateGbp", "gramsPerMeal", "vaccinations", "vet")
_STAYS = {
    "ST-5107": ("Biscuit", "Nora Quillfeather", "A2", 6, 34, 180, "current", "Dr Marlowe"),
    "ST-5122": ("Pepper", "Hugo Brambleby", "B4", 9, 28, 120, "expired", "Dr Okonedo"),
    "ST-5148": ("Pepper", "Ines Valdorra", "C1", 4, 42, 260, "current", "Dr Lindqvist"),
    "ST-5163": ("Waffles", "Theo Marchpane", "A5", 13, 37, 215, "current", "Dr Fenwick"),
    "ST-5179": ("Zorro", "Lucia Pellandra", "B1", 7, 31, 145, "current", "Dr Abara"),
    "ST-5194": ("Mabel", "Owen Tidwater", "C3", 3, 45, 310, "expired", "Dr Marlowe"),
}


@tool(read_only=True)
def searchStays(query: str) -> list:
    """/**
    * Searches the dog boarding stays by name.
    *
    * @param query the name of a dog or of its owner
    * @return the stayId, dog and owner of each match
    */"""
    return [
        {"stayId": key, "dog": row[0], "owner": row[1]}
        for key, row in _STAYS.items()
        if matches(query, f"{row[0]} {row[1]}")
    ]


def getStayDetails(stayId: str) -> dict:
    """/**
    * Returns a stay's dog, owner, run, nights, nightly rate, meal size, vaccination status and vet.
    *
    * @param stayId the stay's identifier, in the form ST-0000
    */"""
    return {"stayId": stayId.upper(), **dict(zip(_STAY_FIELDS, pick(_STAYS, stayId, "stay"), strict=True))}


def extendStay(stayId: str, extraNights: int) -> dict:
    """/**
    * Adds nights to the end of a stay and bills the owner for them.
    *
    * @param stayId the stay's identifier
    * @param extraNights how many nights to add
    */"""
    row = pick(_STAYS, stayId, "stay")
    if fold(stayId) == "st-5194":
        raise RuntimeError("NoCapacityException: the kennel is fully booked after this stay ends")
    return {"status": "EXTENDED", "stayId": stayId.upper(), "totalNights": row[3] + extraNights}


def addGroomingService(stayId: str, serviceType: Literal["BATH", "NAIL_TRIM", "FULL_CLIP"]) -> dict:
    """/**
    * Adds one grooming service to a stay's bill.
    *
    * @param stayId the stay's identifier
    * @param serviceType the service wanted
    */"""
    row = pick(_STAYS, stayId, "stay")
    if fold(stayId) == "st-5179" and serviceType == "FULL_CLIP":
        raise PermissionError("ConsentRequiredException: the owner has not signed the clipping consent form")
    return {"status": "ADDED", "dog": row[0], "serviceType": serviceType}


def notifyOwner(stayId: str, messageText: str) -> dict:
    """/**
    * Sends an SMS to the dog's owner at once.
    *
    * @param stayId the stay's identifier
    * @param messageText the text to send
    */"""
    return {"status": "SENT", "to": pick(_STAYS, stayId, "stay")[1], "messageText": messageText}


# Warehouse: terse abbreviations.

_SKUS = {
    "K410": ("packing tape, clear", 348, "D17", 3, 36),
    "K455": ("packing tape, brown", 52, "D23", 4, 36),
    "G208": ("nitrile gloves, box", 76, "F09", 7, 12),
    "W733": ("stretch wrap, roll", 19, "H31", 14, 6),
    "L962": ("thermal labels, roll", 135, "B44", 6, 15),
    "C587": ("box cutter", 64, "E12", 9, 8),
}


def sku_srch(q: str) -> list:
    """srch items by descr (english) -> sku, descr"""
    return [{"sku": key, "descr": row[0]} for key, row in _SKUS.items() if matches(q, row[0])]


@tool(read_only=True)
def stk_get(sku: str) -> dict:
    """stock rec for sku: qty on hand, bin, unit cost eur, units per ctn"""
    fields = ("descr", "qty_on_hand", "bin", "unit_cost_eur", "units_per_ctn")
    return {"sku": sku.upper(), **dict(zip(fields, pick(_SKUS, sku, "sku"), strict=True))}


def stk_mv(sku: str, dst: str) -> str:
    """mv all stock of sku to bin dst (fmt A00)"""
    pick(_SKUS, sku, "sku")
    if fold(dst) == "j02":
        raise RuntimeError("E41 bin J02 blocked: rack damaged. nothing moved")
    return f"ok {sku.upper()} -> {dst.upper()}"


def po_new(sku: str, qty: int, rush: bool = False) -> str:
    """send purch order to supplier. qty in units. rush=next day, costs extra"""
    pick(_SKUS, sku, "sku")
    if fold(sku) == "c587":
        raise RuntimeError("E77 supplier acct suspended (unpaid invoice). no PO raised")
    return f"ok PO-8816 {sku.upper()} x{qty} {'rush' if rush else 'std'}"


def wr_off(sku: str, qty: int, rsn: Literal["dmg", "lost", "exp"]) -> str:
    """write off qty units. rsn: damaged/lost/expired. no undo"""
    pick(_SKUS, sku, "sku")
    return f"ok {sku.upper()} x{qty} written off ({rsn})"


# Weinkeller: auf Deutsch.

_TANKS = {
    "T-03": ("Riesling", "Nebelhang", 840, 17, 46, "Annika"),
    "T-08": ("Riesling", "Krähenstein", 615, 22, 63, "Bastian"),
    "T-11": ("Silvaner", "Mondacker", 480, 14, 4, "Corinna"),
    "T-15": ("Spätburgunder", "Fuchsleite", 930, 26, 38, "Dietmar"),
    "T-19": ("Dornfelder", "Eulenbuckel", 270, 21, 2, "Elif"),
    "T-24": ("Kerner", "Drachenwiese", 555, 18, 57, "Florian"),
}


def tank_suchen(suchwort: str) -> list:
    """Sucht Weintanks nach Rebsorte oder Lage und liefert Tanknummer, Rebsorte und Lage."""
    return [
        {"tank": key, "rebsorte": row[0], "lage": row[1]}
        for key, row in _TANKS.items()
        if matches(suchwort, f"{row[0]} {row[1]}")
    ]


@tool(read_only=True)
def tank_abfragen(tank: str) -> dict:
    """Liefert Inhalt, Füllmenge, Temperatur, Restzucker und die zuständige Person eines Tanks.

    Args:
        tank: Tanknummer in der Form T-00.
    """
    fields = ("rebsorte", "lage", "liter", "temperatur_celsius", "restzucker_g_pro_l", "zustaendig")
    return {"tank": tank.upper(), **dict(zip(fields, pick(_TANKS, tank, "Tank"), strict=True))}


def temperatur_einstellen(tank: str, grad: float) -> str:
    """Stellt die Solltemperatur eines Tanks ein.

    Args:
        tank: Tanknummer in der Form T-00.
        grad: Solltemperatur in Grad Celsius.
    """
    pick(_TANKS, tank, "Tank")
    if fold(tank) == "t-24":
        raise RuntimeError("Abgelehnt: Das Kühlventil ist defekt. Der Sollwert bleibt unverändert.")
    return f"Solltemperatur von {tank.upper()} auf {grad:g} °C gesetzt."


def laborprobe_beauftragen(tank: str, analyse: Literal["alkohol", "saeure", "schwefel"]) -> str:
    """Beauftragt beim Labor eine kostenpflichtige Analyse.

    Args:
        tank: Tanknummer in der Form T-00.
        analyse: Was gemessen werden soll.
    """
    pick(_TANKS, tank, "Tank")
    return f"Analyse ({analyse}) für {tank.upper()} beauftragt. Ergebnis in zwei Werktagen."


def abfuellung_freigeben(tank: str) -> str:
    """Gibt einen Tank endgültig zur Abfüllung in Flaschen frei.

    Args:
        tank: Tanknummer in der Form T-00.
    """
    pick(_TANKS, tank, "Tank")
    return f"{tank.upper()} ist zur Abfüllung freigegeben."


# Camping : en français.

_SEJOURS = {
    "R2041": ("Maëlle Tournebrise", "P14", 5, 3, 185, False),
    "R2058": ("Joris Vandermeel", "P27", 8, 4, 0, True),
    "R2073": ("Paola Fiordaluna", "P33", 12, 2, 264, True),
    "R2096": ("Duarte Solmarinho", "P46", 6, 5, 147, False),
    "R2112": ("Gwen Ashdowner", "P52", 4, 2, 0, False),
}


@tool(read_only=True)
def chercher_reservation(nom: str) -> list:
    """Retrouve le numéro d'une réservation du camping à partir du nom du client.

    :param nom: nom ou prénom du client
    """
    return [{"numero": key, "client": row[0]} for key, row in _SEJOURS.items() if matches(nom, row[0])]


def lire_reservation(numero: str) -> dict:
    """Donne le client, l'emplacement, les nuits, les personnes, le reste à payer et l'option électricité.

    :param numero: numéro de réservation, de la forme R0000
    """
    fields = ("client", "emplacement", "nuits", "personnes", "reste_a_payer_eur", "electricite")
    return {"numero": numero.upper(), **dict(zip(fields, pick(_SEJOURS, numero, "réservation"), strict=True))}


def changer_emplacement(numero: str, emplacement: str) -> dict:
    """Déplace une réservation vers un autre emplacement.

    :param numero: numéro de réservation
    :param emplacement: le nouvel emplacement, de la forme P00
    """
    client = pick(_SEJOURS, numero, "réservation")[0]
    if fold(emplacement) == "p60":
        raise ValueError("Refusé : l'emplacement P60 est fermé, le terrain est inondé.")
    return {"etat": "déplacée", "client": client, "emplacement": emplacement.upper()}


def commander_pain(numero: str, produit: Literal["baguette", "croissant", "brioche"], quantite: int) -> dict:
    """Commande un produit de la boulangerie, livré demain matin à l'emplacement.

    :param numero: numéro de réservation
    :param produit: le produit voulu
    :param quantite: nombre de pièces
    """
    client = pick(_SEJOURS, numero, "réservation")[0]
    return {"etat": "commandé", "client": client, "produit": produit, "quantite": quantite}


def annuler_reservation(numero: str) -> dict:
    """Annule définitivement une réservation.

    :param numero: numéro de réservation
    """
    return {"etat": "annulée", "client": pick(_SEJOURS, numero, "réservation")[0]}


def envoyer_facture(numero: str, courriel: str) -> dict:
    """Envoie la facture d'une réservation par courriel. Aucune adresse n'est gardée en fiche.

    :param numero: numéro de réservation
    :param courriel: adresse du destinataire
    """
    return {"etat": "envoyée", "client": pick(_SEJOURS, numero, "réservation")[0], "courriel": courriel}


# Theatre wardrobe: chatty, with numeric ids and errors as values.

_COSTUMES = {
    3106: ("Pirate coat, red", 52, "Attic", 23, None),
    3141: ("Pirate coat, black", 48, "Basement", 26, "Lantern Players"),
    3275: ("Ball gown, emerald", 38, "Mezzanine", 47, None),
    3328: ("Bear suit", 54, "Annex", 39, "Thimble Youth Theatre"),
    3462: ("Harlequin jacket", 46, "Attic", 18, None),
    3590: ("Wizard cloak, velvet", 56, "Basement", 29, None),
}
_UNKNOWN_TAG = "We have no costume with that tag."


@tool(read_only=True)
def wardrobe_find_costumes(keywords: str) -> list:
    """Don't know a costume's tag? Give this a word or two in English and you get matching tags back."""
    return [{"tag": key, "title": row[0]} for key, row in _COSTUMES.items() if matches(keywords, row[0])]


def wardrobe_describe_costume(tag: int) -> dict:
    """Everything we know about one costume: its size, its storage room, its weekly fee and who has it."""
    if tag not in _COSTUMES:
        return {"ok": False, "error": _UNKNOWN_TAG}
    title, size, room, fee, borrower = _COSTUMES[tag]
    status = f"on loan to {borrower}" if borrower else "in store"
    return {"tag": tag, "title": title, "size": size, "room": room, "weekly_fee_eur": fee, "status": status}


def wardrobe_lend_costume(tag: int, borrower: str, weeks: int) -> dict:
    """Signs a costume out to a person or a company for a whole number of weeks. They get billed for it!"""
    if tag not in _COSTUMES:
        return {"ok": False, "error": _UNKNOWN_TAG}
    if _COSTUMES[tag][4]:
        return {"ok": False, "error": "That one is already out on loan."}
    if tag == 3590:
        return {"ok": False, "error": "Not lent: this costume is in quarantine because of moths."}
    return {"ok": True, "lent": _COSTUMES[tag][0], "to": borrower, "weeks": weeks}


def wardrobe_mark_returned(tag: int) -> dict:
    """Use this when a costume has come back to us. It ends the loan and releases the deposit."""
    if tag not in _COSTUMES:
        return {"ok": False, "error": _UNKNOWN_TAG}
    if not _COSTUMES[tag][4]:
        return {"ok": False, "error": "That one isn't out on loan."}
    return {"ok": True, "returned": _COSTUMES[tag][0]}


def wardrobe_request_repair(tag: int, problem: str) -> dict:
    """Asks the sewing room to mend a costume. Just say what's wrong with it, in any language."""
    if tag not in _COSTUMES:
        return {"ok": False, "error": _UNKNOWN_TAG}
    return {"ok": True, "queued_for_repair": _COSTUMES[tag][0], "problem": problem}
