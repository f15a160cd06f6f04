"""Stand-in tools for a help desk, a calendar, a German HR system and a warehouse."""

import re
from typing import Literal

from records import fold, matches, pick

from treadle import tool
from treadle.toolbox import calculate as calculate

# Help desk

_TICKETS = {
    2041: {
        "title": "VPN drops every hour",
        "status": "open",
        "priority": "high",
        "assignee": "yusuf",
        "minutes_logged": 95,
    },
    2047: {
        "title": "Printer jams on floor 2",
        "status": "open",
        "priority": "low",
        "assignee": None,
        "minutes_logged": 20,
    },
    2052: {
        "title": "Printer out of toner at reception",
        "status": "open",
        "priority": "normal",
        "assignee": "greta",
        "minutes_logged": 10,
    },
    2058: {
        "title": "Payroll export times out",
        "status": "open",
        "priority": "urgent",
        "assignee": "mateo",
        "minutes_logged": 140,
    },
    2063: {
        "title": "Laptop for new starter",
        "status": "waiting",
        "priority": "normal",
        "assignee": "greta",
        "minutes_logged": 35,
    },
}


@tool(read_only=True)
def ticket_search(query: str = "") -> list[dict]:
    """Search ticket titles (in English), e.g. "wifi". An empty query lists all tickets."""
    return [
        {"id": key, "title": ticket["title"]}
        for key, ticket in _TICKETS.items()
        if not fold(query) or matches(query, f"{key} {ticket['title']}")
    ]


@tool(read_only=True)
def ticket_get(id: int) -> dict:
    """Show a ticket's status, priority, assignee and time logged, e.g. id=1000."""
    return {"id": id, **pick(_TICKETS, id, "ticket")}


def ticket_create(title: str, priority: Literal["low", "normal", "high", "urgent"] = "normal") -> dict:
    """Open a new ticket, e.g. title="Monitor flickers"."""
    return {"id": 2071, "title": title, "priority": priority, "status": "open"}


def ticket_assign(id: int, username: str) -> dict:
    """Assign a ticket to an agent. Usernames are lower-case first names, e.g. "alex"."""
    pick(_TICKETS, id, "ticket")
    if fold(username) not in ("yusuf", "greta", "mateo"):
        raise LookupError(f"No agent {username!r} was found")
    return {"id": id, "assignee": fold(username)}


def ticket_close(id: int, note: str | None = None) -> dict:
    """Close a ticket, with an optional note."""
    pick(_TICKETS, id, "ticket")
    if id == 2058:
        raise PermissionError("Urgent tickets can only be closed by a supervisor")
    return {"id": id, "status": "closed", "note": note}


# Calendar

_EVENTS = {
    "evt_8k2": {
        "title": "Budget review",
        "date": "2027-03-15",
        "start": "09:30",
        "minutes": 90,
        "room": "Juniper",
    },
    "evt_3fq": {
        "title": "1:1 with Noor",
        "date": "2027-03-15",
        "start": "14:00",
        "minutes": 30,
        "room": "Alder",
    },
    "evt_9zd": {
        "title": "Vendor demo",
        "date": "2027-03-15",
        "start": "16:00",
        "minutes": 45,
        "room": "Sequoia",
    },
    "evt_5mw": {
        "title": "Board meeting",
        "date": "2027-03-16",
        "start": "10:00",
        "minutes": 120,
        "room": "Sequoia",
    },
    "evt_7hx": {
        "title": "1:1 with Noor",
        "date": "2027-03-18",
        "start": "11:15",
        "minutes": 30,
        "room": "Alder",
    },
}


def _bad(date, time="00:00"):
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date) or not re.fullmatch(r"\d?\d:\d\d", time):
        return {"error": "Dates must be YYYY-MM-DD and times HH:MM"}
    return None


def listEvents(date: str | None = None):
    """Lists the user's calendar events.

    Args:
        date: The day, as YYYY-MM-DD. Leave it out for all upcoming events.
    """
    events = [
        {"eventId": key, **event} for key, event in _EVENTS.items() if not date or event["date"] == date
    ]
    return (date and _bad(date)) or {"events": events}


def createEvent(title: str, date: str, startTime: str, durationMinutes: int = 30):
    """Adds an event to the calendar.

    Args:
        title: What it is called.
        date: YYYY-MM-DD.
        startTime: HH:MM, 24-hour clock.
        durationMinutes: How long it lasts.
    """
    return _bad(date, startTime) or {
        "eventId": "evt_2nb",
        "title": title,
        "date": date,
        "start": startTime,
        "minutes": durationMinutes,
    }


def moveEvent(eventId: str, startTime: str, date: str | None = None):
    """Moves an event to another time.

    Args:
        eventId: The id from listEvents.
        startTime: The new start, HH:MM.
        date: The new day, YYYY-MM-DD, if it changes.
    """
    if eventId not in _EVENTS:
        return {"error": "Event not found"}
    date = date or _EVENTS[eventId]["date"]
    return _bad(date, startTime) or {"eventId": eventId, **_EVENTS[eventId], "date": date, "start": startTime}


def deleteEvent(eventId: str):
    """Removes an event from the calendar.

    Args:
        eventId: The id from listEvents.
    """
    if eventId not in _EVENTS:
        return {"error": "Event not found"}
    if eventId == "evt_5mw":
        return {"error": "Only the organizer (chair@example.com) can delete this event"}
    return {"deleted": True, "title": _EVENTS[eventId]["title"]}


# HR

_PERSONAL = {
    "P-104": ("Annika Vogt", "Marketing", "a.vogt@example.com", 17),
    "P-117": ("Jonas Weber", "Logistik", "jweber2@example.com", 3),
    "P-122": ("Clara Weber", "Finanzen", "cweber@example.com", 22),
    "P-135": ("Rui Matos", "IT", "rmatos@example.com", 11),
}
_ANTRAEGE = {
    61: {"personalnummer": "P-104", "name": "Annika Vogt", "von": "2027-05-10", "tage": 5},
    64: {"personalnummer": "P-117", "name": "Jonas Weber", "von": "2027-06-07", "tage": 8},
    66: {"personalnummer": "P-122", "name": "Clara Weber", "von": "2027-07-12", "tage": 9},
    69: {"personalnummer": "P-135", "name": "Rui Matos", "von": "2027-12-20", "tage": 4},
}


@tool(read_only=True)
def mitarbeiter_suchen(name: str):
    """Sucht Mitarbeiter nach Namen; liefert Personalnummer, Abteilung und E-Mail."""
    return [
        {"personalnummer": nummer, "name": person[0], "abteilung": person[1], "email": person[2]}
        for nummer, person in _PERSONAL.items()
        if matches(name, f"{nummer[2:]} {person[0]}")
    ]


@tool(read_only=True)
def resturlaub(personalnummer: str):
    """Verbleibende Urlaubstage, ohne Abzug offener Anträge. Personalnummer z. B. "P-100"."""
    person = pick(_PERSONAL, personalnummer, "employee")
    return {"name": person[0], "resttage": person[3]}


@tool(read_only=True)
def offene_antraege():
    """Listet alle offenen Urlaubsanträge."""
    return [{"antrag_nr": nummer, **antrag} for nummer, antrag in _ANTRAEGE.items()]


def antrag_entscheiden(antrag_nr: int, entscheidung: Literal["genehmigt", "abgelehnt"], grund: str = ""):
    """Genehmigt einen Urlaubsantrag oder lehnt ihn ab."""
    if antrag_nr not in _ANTRAEGE:
        return {"error": "Antrag nicht gefunden"}
    if antrag_nr == 69 and entscheidung == "genehmigt":
        return {"error": "Genehmigung nicht möglich: Urlaubssperre zum Jahresabschluss"}
    return {"antrag_nr": antrag_nr, "name": _ANTRAEGE[antrag_nr]["name"], "status": entscheidung}


def abteilung_aendern(personalnummer: str, abteilung: Literal["Marketing", "Logistik", "Finanzen", "IT"]):
    """Versetzt einen Mitarbeiter in eine andere Abteilung."""
    person = pick(_PERSONAL, personalnummer, "employee")
    return {"name": person[0], "abteilung": abteilung, "status": "geändert"}


# Warehouse

_STOCK = {
    "PAP-A4": ("A4 copy paper, ream", 240, 4.35, "B12"),
    "TNR-BK": ("toner, black", 6, 58, "C07"),
    "TNR-CY": ("toner, cyan", 19, 64.5, "C08"),
    "BOX-LG": ("shipping box, large", 85, 1.6, "A03"),
    "TAP-48": ("packing tape", 132, 2.25, "A09"),
}


def itm_find(q: str) -> str:
    """find skus by english description"""
    found = [f"{sku} {item[0]}" for sku, item in _STOCK.items() if matches(q, f"{sku} {item[0]}")]
    return "\n".join(found) or "no match"


def stk_get(sku: str) -> str:
    """qty on hand, unit cost, bin"""
    name, qty, cost, place = pick(_STOCK, sku, "sku")
    return f"{sku.upper()} ({name}) qty={qty} cost={cost:.2f} EUR bin={place}"


def stk_adj(sku: str, delta: int, rsn: str = "") -> str:
    """adjust qty on hand by delta (+ in, - out)"""
    qty = pick(_STOCK, sku, "sku")[1] + delta
    if qty < 0:
        raise ValueError("qty cannot go below 0")
    return f"OK {sku.upper()} qty={qty}"


def bin_mv(sku: str, dst: str) -> str:
    """move sku to bin dst, e.g. Z01"""
    pick(_STOCK, sku, "sku")
    if fold(dst) == "d04":
        raise RuntimeError("bin D04 is full")
    return f"OK {sku.upper()} bin={dst.upper()}"


def po_new(sku: str, qty: int) -> str:
    """raise purchase order"""
    pick(_STOCK, sku, "sku")
    return f"OK PO-5530 {qty} x {sku.upper()}"
