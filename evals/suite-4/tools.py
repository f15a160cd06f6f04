"""Stand-in tools for five everyday domains. They keep no state, so cases can run in any order."""

import re

from treadle import tool
from treadle.toolbox import calculate as calculate


def _pick(table, key, what):
    for name, value in table.items():
        if name.lower() == key.strip().lower():
            return value
    raise LookupError(f"No {what} {key!r} was found")


def _mentions(query, text):
    words = {word.removesuffix("s") for word in re.findall(r"\w{3,}", query.lower())} - {"the", "and"}
    return any(word in text.lower() for word in words)


# A cinema

_FILMS = {
    "F-208": {"title": "The Tin Lighthouse", "minutes": 117, "ticket_price": 12.35},
    "F-563": {"title": "Badger Patrol", "minutes": 84, "ticket_price": 8.65},
    "F-941": {"title": "Midnight Cartographer", "minutes": 143, "ticket_price": 13.85},
}
_SCREENINGS = {
    "SC-7714": ("F-208", "Friday 19:25"),
    "SC-3052": ("F-563", "Saturday 10:50"),
    "SC-3689": ("F-563", "Sunday 11:15"),
    "SC-9140": ("F-941", "Thursday 20:35"),
}
_BOOKINGS = {
    "KX47P": {"film": "Harvest of Kites", "when": "Monday 18:10", "seat": "H12"},
    "MB82T": {"film": "Ninth Wave", "when": "Wednesday 21:05", "seat": "D7"},
}


@tool(read_only=True)
def list_films() -> list[dict]:
    """List the films now showing, with running time and ticket price."""
    return [{"film_id": film_id, **film} for film_id, film in _FILMS.items()]


@tool(read_only=True)
def get_showtimes(film_id: str) -> list[dict]:
    """Get this week's screenings of a film."""
    film = _pick(_FILMS, film_id, "film with id")
    return [
        {"screening_id": screening_id, "starts": starts}
        for screening_id, (shown, starts) in _SCREENINGS.items()
        if _FILMS[shown] is film
    ]


@tool(read_only=True)
def list_bookings() -> list[dict]:
    """List the customer's cinema bookings."""
    return [{"reference": reference, **booking} for reference, booking in _BOOKINGS.items()]


def buy_tickets(screening_id: str, count: int) -> dict:
    """Buy tickets for a screening with the saved card."""
    film_id, starts = _pick(_SCREENINGS, screening_id, "screening with id")
    if film_id == "F-941":
        raise ValueError("This screening is sold out")
    return {"film": _FILMS[film_id]["title"], "starts": starts, "tickets": count, "reference": "RW59D"}


def refund_booking(reference: str) -> str:
    """Cancel a booking and refund it."""
    return f"Refunded the booking for {_pick(_BOOKINGS, reference, 'booking with reference')['film']}"


# A hotel stay

_FACILITIES = {
    "breakfast": {"opens": "06:45", "closes": "10:20", "where": "Orangery"},
    "pool": {"opens": "07:15", "closes": "21:40", "where": "basement"},
    "sauna": {"opens": "11:30", "closes": "19:50", "where": "roof terrace"},
}
_MENU = {
    "RS14": {"dish": "Tomato soup", "price": 7.5},
    "RS37": {"dish": "Club sandwich", "price": 14.25},
    "RS62": {"dish": "Mushroom risotto", "price": 17.75},
}


def get_facility_info(facility: str) -> dict:
    """Get the opening hours and location of a hotel facility."""
    for name, info in _FACILITIES.items():
        if name in facility.lower():
            return {"facility": name, **info}
    raise LookupError(f"The hotel has no {facility!r}. Its facilities are: {', '.join(_FACILITIES)}")


def get_room_bill() -> str:
    """Show what the guest owes so far."""
    return "Room: 378.00\nMinibar: 23.60\nTotal: 401.60"


def room_service_menu() -> list[dict]:
    """List the dishes that can be ordered to the room."""
    return [{"item_code": code, **item} for code, item in _MENU.items()]


def order_dish(item_code: str, quantity: int = 1) -> dict:
    """Order a dish from the menu to the guest's room."""
    dish = _pick(_MENU, item_code, "menu item with code")["dish"]
    return {"ordered": dish, "quantity": quantity, "arrives_in_minutes": 35}


def schedule_wake_up(time: str) -> str:
    """Schedule a wake-up call for tomorrow, at a time given as HH:MM."""
    return f"Wake-up call scheduled for {time}"


def request_late_checkout() -> str:
    """Ask to keep the room until the afternoon on the day of departure."""
    raise RuntimeError("Late checkout declined: the hotel is fully booked. Checkout stays at 11:00")


# A shared laundry room

_MACHINES = {
    "W3": {"type": "washer", "status": "in use", "minutes_left": 26},
    "W8": {"type": "washer", "status": "free"},
    "D2": {"type": "dryer", "status": "in use", "minutes_left": 49},
    "D5": {"type": "dryer", "status": "free"},
}


@tool(read_only=True)
def list_machines() -> list[dict]:
    """List the washers and dryers, and whether each is free."""
    return [{"machine_id": machine_id, **machine} for machine_id, machine in _MACHINES.items()]


@tool(read_only=True)
def laundry_credit() -> dict:
    """Get the credit left on the user's laundry card."""
    return {"credit": 4.85}


def reserve_machine(machine_id: str) -> str:
    """Reserve a free machine for the user."""
    if _pick(_MACHINES, machine_id, "machine with id")["status"] != "free":
        raise ValueError(f"Machine {machine_id} is in use and cannot be reserved")
    return f"Machine {machine_id} is reserved for 15 minutes. Unlock it with PIN 6093"


def top_up(amount: float) -> str:
    """Add money to the user's laundry card."""
    return f"Added {amount:.2f} to the laundry card"


def report_fault(machine_id: str, problem: str) -> dict:
    """Report a faulty machine to the caretaker."""
    _pick(_MACHINES, machine_id, "machine with id")
    return {"reported": machine_id, "problem": problem, "job": "J-731"}


# A freelancer's books

_CLIENTS = {
    "c_58": {"name": "Perpetua", "email": "perpetua.k@example.com", "hourly_rate": 67.5},
    "c_23": {"name": "Lorcan", "email": "studio.lorcan@example.com", "hourly_rate": 54},
    "c_91": {"name": "Zinnia", "email": "zin.accounts@example.com", "hourly_rate": 82},
}
_INVOICES = {
    "INV-3307": {"client_id": "c_58", "amount": 945, "status": "paid"},
    "INV-3352": {"client_id": "c_23", "amount": 486, "status": "paid"},
    "INV-3418": {"client_id": "c_23", "amount": 729, "status": "overdue"},
    "INV-3476": {"client_id": "c_91", "amount": 1271, "status": "unpaid"},
}


def find_client(name: str) -> dict:
    """Find a client's id, email address and hourly rate by name."""
    for client_id, client in _CLIENTS.items():
        if _mentions(name, client["name"]):
            return {"client_id": client_id, **client}
    raise LookupError(f"No client is called {name!r}")


def list_invoices(client_id: str) -> list[dict]:
    """List the invoices issued to a client."""
    client = _pick(_CLIENTS, client_id, "client with id")
    return [
        {"number": number, "amount": invoice["amount"], "status": invoice["status"]}
        for number, invoice in _INVOICES.items()
        if _CLIENTS[invoice["client_id"]] is client
    ]


def log_hours(client_id: str, hours: float) -> str:
    """Record hours worked for a client today."""
    return f"Logged {hours:g} hours for {_pick(_CLIENTS, client_id, 'client with id')['name']}"


def mark_paid(invoice_number: str) -> str:
    """Mark an invoice as paid."""
    _pick(_INVOICES, invoice_number, "invoice with number")
    return f"{invoice_number} is marked as paid"


def send_reminder(invoice_number: str) -> str:
    """Email the client a payment reminder for an invoice."""
    invoice = _pick(_INVOICES, invoice_number, "invoice with number")
    return f"Reminder for {invoice_number} sent to {_CLIENTS[invoice['client_id']]['email']}"


# An animal shelter

_ANIMALS = {
    4126: {"name": "Pretzel", "species": "dog", "breed": "beagle", "pen": "K9"},
    4583: {"name": "Nimbus", "species": "cat", "breed": "ragdoll", "pen": "C4"},
    4790: {"name": "Waffles", "species": "dog", "breed": "lurcher", "pen": "K16"},
    4937: {"name": "Turnip", "species": "rabbit", "breed": "lop", "pen": "R2"},
}
_CARE = {
    4126: {"food": "lamb kibble", "grams_per_day": 235, "allergy": "wheat"},
    4583: {"food": "salmon pouches", "grams_per_day": 170, "allergy": "chicken"},
    4790: {"food": "turkey kibble", "grams_per_day": 365, "allergy": "beef"},
}


def _animal(animal_id):
    if animal_id not in _ANIMALS:
        raise LookupError(f"No animal has the id {animal_id}")
    return _ANIMALS[animal_id]


@tool(read_only=True)
def search_animals(query: str) -> list[dict]:
    """Search the shelter's animals by name, species or breed."""
    return [
        {"animal_id": animal_id, **animal}
        for animal_id, animal in _ANIMALS.items()
        if _mentions(query, f"{animal_id} {' '.join(animal.values())}")
    ]


@tool(read_only=True)
def get_care_sheet(animal_id: int) -> dict:
    """Get an animal's food, daily ration and allergy."""
    name = _animal(animal_id)["name"]
    if animal_id not in _CARE:
        raise LookupError(f"The care sheet for {name} is missing. Ask the duty vet")
    return {"name": name, **_CARE[animal_id]}


def record_walk(animal_id: int, minutes: int) -> str:
    """Record that an animal has been walked."""
    return f"Recorded a {minutes}-minute walk for {_animal(animal_id)['name']}"


def mark_adopted(animal_id: int) -> str:
    """Mark an animal as adopted and take it off the website."""
    return f"{_animal(animal_id)['name']} is marked as adopted"
