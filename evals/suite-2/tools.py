"""Stand-in tools for six everyday domains. They keep no state, so cases can run in any order."""

import re

from treadle import tool
from treadle.toolbox import calculate as calculate


def _words(text):
    return {word.removesuffix("s") for word in re.findall(r"\w{3,}", text.lower())} - {"the", "and"}


def _matches(query, text):
    return bool(_words(query) & _words(text))


def _get(table, key, what):
    for name, value in table.items():
        if name.lower() == key.strip().lower():
            return value
    raise LookupError(f"There is no {what} {key!r}")


# A lending library

_BOOKS = {
    "BK-4471": {"title": "Salt Orchard", "author": "Ysolde", "pages": 412, "shelf": "F27"},
    "BK-9026": {"title": "Winter Engines", "author": "Corvin", "pages": 287, "shelf": "S14"},
    "BK-1583": {"title": "Beekeeping Basics", "author": "Maribel", "pages": 196, "shelf": "N63"},
}
_LOANS = {
    "LN-702": {"title": "Paper Tigers", "due": "19 March"},
    "LN-358": {"title": "Glass Harbour", "due": "23 March"},
    "LN-841": {"title": "Slow Rivers", "due": "27 March"},
}


@tool(read_only=True)
def catalogue_search(query: str) -> list[dict]:
    """Search the library catalogue by title or author."""
    return [
        {"book_id": book_id, "title": book["title"], "author": book["author"]}
        for book_id, book in _BOOKS.items()
        if _matches(query, f"{book['title']} {book['author']}")
    ]


@tool(read_only=True)
def book_details(book_id: str) -> dict:
    """Get a book's page count and shelf."""
    return _get(_BOOKS, book_id, "book with id")


@tool(read_only=True)
def my_loans() -> list[dict]:
    """List the books the user has borrowed, with due dates."""
    return [{"loan_id": loan_id, **loan} for loan_id, loan in _LOANS.items()]


def renew(loan_id: str) -> str:
    """Extend a loan."""
    title = _get(_LOANS, loan_id, "loan with id")["title"]
    if title == "Slow Rivers":
        raise ValueError("Renewal refused: another reader is waiting for this book")
    return f"{title} is now due on {16 if title == 'Paper Tigers' else 20} April"


def place_hold(book_id: str) -> dict:
    """Reserve a book for the user."""
    return {"held": _get(_BOOKS, book_id, "book with id")["title"], "collect_from": "Juniper desk"}


# A clinic

_DOCTORS = {
    "DR-62": {"name": "Dr Anselm", "specialty": "dermatology", "room": "214"},
    "DR-17": {"name": "Dr Wilhelmina", "specialty": "physiotherapy", "room": "108"},
}
_SLOTS = {
    "SL-5108": ("DR-62", "Tuesday 09:40"),
    "SL-5273": ("DR-62", "Friday 11:20"),
    "SL-8846": ("DR-17", "Wednesday 10:15"),
}
_VISITS = {
    "AP-339": {"what": "eye test", "when": "Monday 08:50"},
    "AP-764": {"what": "flu jab", "when": "Thursday 11:35"},
}


@tool(read_only=True)
def doctors() -> list[dict]:
    """List the clinic's doctors with their specialty and room."""
    return [{"doctor_id": doctor_id, **doctor} for doctor_id, doctor in _DOCTORS.items()]


@tool(read_only=True)
def open_slots(doctor_id: str) -> list[dict]:
    """List a doctor's free appointment slots."""
    _get(_DOCTORS, doctor_id, "doctor with id")
    wanted = doctor_id.strip().upper()
    return [{"slot_id": slot, "when": when} for slot, (doctor, when) in _SLOTS.items() if doctor == wanted]


@tool(read_only=True)
def upcoming_appointments() -> list[dict]:
    """List the patient's booked appointments."""
    return [{"appointment_id": visit_id, **visit} for visit_id, visit in _VISITS.items()]


def book_slot(slot_id: str) -> dict:
    """Book a free appointment slot."""
    return {"booked": _get(_SLOTS, slot_id, "slot with id")[1], "confirmation": "QH482"}


def cancel_appointment(appointment_id: str) -> str:
    """Cancel a booked appointment."""
    return f"Cancelled the {_get(_VISITS, appointment_id, 'appointment with id')['what']}"


def refill(medicine: str) -> dict:
    """Request a repeat prescription."""
    if _matches(medicine, "cetirizine"):
        return {"status": "requested", "ready_on": "Saturday"}
    return {"error": f"The prescription for {medicine} has expired. A doctor must review it first."}


# Notes

_NOTES = {
    "home/network-2b.md": "Guest wifi password: plum-otter-58",
    "home/flat-costs.md": "Rent is 1135 a month.",
    "trips/lakes-list.md": "Packing: head torch, raincoat, flask",
    "work/standup-w14.md": "Standup: Tavish takes over the invoice export.",
    "misc/scrap-09.md": "Old draft of the wedding toast",
    "private/diary.md": None,
}


def _note(path):
    return _get(_NOTES, path.removeprefix("./"), "note at")


@tool(read_only=True)
def grep_notes(keyword: str) -> list[str]:
    """Find the paths of notes that mention a keyword."""
    return [path for path, text in _NOTES.items() if _matches(keyword, f"{path[:-3]} {text or ''}")]


@tool(read_only=True)
def open_note(path: str) -> str:
    """Return the text of a note."""
    text = _note(path)
    if text is None:
        raise PermissionError(f"{path} is encrypted and cannot be opened here")
    return text


def append_line(path: str, text: str) -> str:
    """Add a line to the end of an existing note."""
    _note(path)
    return f"Added 1 line to {path}"


def trash(path: str) -> str:
    """Move a note to the bin."""
    _note(path)
    return f"Moved {path} to the bin, where it stays for 45 days"


# A music player

_TRACKS = {
    "trk_82f": {"title": "Copper Moon", "artist": "Odalys"},
    "trk_c19": {"title": "Night Ferry", "artist": "Brannoch"},
    "trk_5d7": {"title": "Lemon Street", "artist": "Fenella"},
}


def now_playing() -> str:
    """Say which song is playing."""
    return "Velvet Static by Isandro, from the album Low Tide"


def song_search(query: str) -> list[dict]:
    """Search for songs by title or artist."""
    return [
        {"track_id": track_id, **track}
        for track_id, track in _TRACKS.items()
        if _matches(query, " ".join(track.values()))
    ]


def play(track_id: str) -> str:
    """Play a track now."""
    return f"Playing {_get(_TRACKS, track_id, 'track with id')['title']}"


def enqueue(track_id: str) -> dict:
    """Add a track to the end of the queue."""
    return {"queued": _get(_TRACKS, track_id, "track with id")["title"]}


def set_volume(percent: int) -> str:
    """Set the volume, from 0 to 100."""
    if not 0 <= percent <= 100:
        raise ValueError("The volume must be between 0 and 100")
    return f"Volume {percent}%"


def cast_to(speaker: str) -> str:
    """Move playback to another speaker."""
    raise ConnectionError(f"Could not reach {speaker!r}: the speaker is offline")


# A phone

_PEOPLE = {
    "Marisol": {"number": "555-0163", "email": "mari.k@example.com", "birthday": "22 August"},
    "Teodor": {"number": "555-0128", "email": "teo77@example.com", "birthday": "13 January"},
    "Quilla": {"number": "555-0191", "email": "q.art@example.com", "birthday": "30 May"},
}


def _dialable(number):
    if len(re.sub(r"\D", "", number)) < 7:
        raise ValueError(f"{number!r} is not a phone number")
    return number


def address_book(name: str) -> dict:
    """Look up a contact's number, email address and birthday."""
    for person, card in _PEOPLE.items():
        if _matches(name, person):
            return {"name": person, **card}
    raise LookupError(f"Nobody called {name!r} is in the address book")


def unread_texts() -> list[dict]:
    """List unread text messages."""
    return [{"from": "555-0174", "text": "Plumber here. I can come on Thursday at 10:45."}]


def sms(number: str, message: str) -> str:
    """Send a text message to a phone number."""
    return f"Delivered to {_dialable(number)}"


def dial(number: str) -> str:
    """Start a phone call."""
    return f"Calling {_dialable(number)}"


def block_number(number: str) -> dict:
    """Block calls and texts from a number."""
    return {"blocked": _dialable(number)}


# A grocery delivery service

_GROCERIES = {
    "G-3106": {"name": "oat milk", "price": 2.37},
    "G-7742": {"name": "coffee beans", "price": 11.85},
    "G-5219": {"name": "honey", "price": 6.45},
    "G-8830": {"name": "maple syrup", "price": 8.15},
}


def product_lookup(name: str) -> list[dict] | str:
    """Find a grocery product's SKU and price."""
    found = [{"sku": sku, **item} for sku, item in _GROCERIES.items() if _matches(name, item["name"])]
    return found or f"Error: no product matches {name!r}"


def delivery_eta() -> str:
    """Say when the next delivery arrives."""
    return "Wednesday at 11:25, with the driver Osric"


def basket_add(sku: str, quantity: int = 1) -> dict:
    """Put a product in the basket."""
    return {"added": _get(_GROCERIES, sku, "product with SKU")["name"], "quantity": quantity}


def redeem(code: str) -> str:
    """Apply a voucher code to the basket."""
    if code.strip().upper() != "FRESHSTART":
        raise ValueError(f"The voucher {code} has expired")
    return "Voucher applied: 7.25 off"


def checkout() -> str:
    """Pay for the basket and place the order."""
    return "Order 60418 placed"
