"""Stand-in tools for the task suite. They keep no state, so cases can run in any order."""

from typing import Literal

from treadle import Retry, tool
from treadle.toolbox import calculate as calculate

lookup = tool(read_only=True)


def _find(table, key, what):
    for name, value in table.items():
        if key.strip() and key.strip().lower() in {name.lower(), *name.lower().split()}:
            return value
    raise LookupError(f"No {what} {key!r}")


# A shop

_ORDERS = {
    "A-1042": {"item": "desk lamp", "status": "processing", "total": 39.5, "tracking": None},
    "A-2210": {"item": "kettle", "status": "shipped", "total": 24, "tracking": "ZX9931"},
    "A-3377": {"item": "tent", "status": "delivered", "total": 180, "tracking": "QP1208"},
}


@lookup
def find_customer(name: str):
    """Find a customer by name."""
    customers = {"Maria Lopez": {"customer_id": "C-81"}, "Tom Becker": {"customer_id": "C-35"}}
    return _find(customers, name, "customer named")


@lookup
def list_orders(customer_id: str):
    """List a customer's orders."""
    orders = _find({"C-81": ["A-1042"], "C-35": ["A-2210", "A-3377"]}, customer_id, "customer with id")
    return [{"order_id": order, "item": _ORDERS[order]["item"]} for order in orders]


@lookup
def get_order(order_id: str):
    """Get an order's status and total."""
    return _find(_ORDERS, order_id, "order")


def cancel_order(order_id: str):
    """Cancel an order."""
    if _find(_ORDERS, order_id, "order")["status"] != "processing":
        raise ValueError("The order has already shipped and cannot be cancelled")
    return "Cancelled"


@lookup
def check_stock(product: str):
    """Say how many units of a product are in stock."""
    return _find({"kettle kettles": 14, "tent tents": 63}, product, "product")


# An office


@lookup
def find_contact(name: str):
    """Look up a person's email address and phone number."""
    contacts = {
        "Priya Nair": {"email": "pn@corp.example", "phone": "555-0142"},
        "Sam Okafor": {"email": "okafor.s@corp.example", "phone": "555-0177"},
    }
    return _find(contacts, name, "contact named")


def send_email(to: str, body: str):
    """Send an email.

    Args:
        to: The recipient's email address.
        body: The text of the message.
    """
    if "@" not in to:
        raise ValueError(f"{to!r} is not an email address")
    return "Sent"


@lookup
def list_events():
    """List today's calendar events."""
    return [
        {"event_id": "ev_31", "title": "Budget review", "time": "10:00"},
        {"event_id": "ev_58", "title": "Dentist", "time": "15:30"},
    ]


def delete_event(event_id: str):
    """Delete a calendar event."""
    return _find({"ev_31": "Deleted", "ev_58": "Deleted"}, event_id, "event")


def add_todo(text: str):
    """Add an item to the to-do list."""
    return "Added"


# A folder

_FILES = {
    "package.json": '{"name": "blue-heron", "version": "2.4.1"}',
    "composer.json": '{"name": "acme/red-fox", "license": "MIT"}',
    "docs/plan-v3.md": "The launch is on 14 March.",
    "index.txt": "The door code is kept in vault7.txt",
    "vault7.txt": "Door code: 8841",
    "old.log": "started",
}


@lookup
def get_current_time():
    """Get the current date and time."""
    return "Tuesday 2026-05-12 14:37"


@lookup
def read_file(path: str):
    """Read a text file."""
    return _find(_FILES, path.removeprefix("./"), "such file:")


@lookup
def list_files():
    """List the files in the project."""
    return list(_FILES)


def delete_file(path: str):
    """Delete a file."""
    read_file(path)
    return f"Deleted {path}"


# A home


@lookup
def get_weather(city: str):
    """Get the current weather in a city."""
    return _find({"Tokyo": "18 C, rain", "Oslo": "4 C, clear", "Lisbon": "27 C, sunny"}, city, "city")


@lookup
def get_location():
    """Get the city that the user is in."""
    return "Lisbon"


def set_light(room: str, state: Literal["on", "off"]):
    """Turn a room's light on or off."""
    if "garage" in room.lower():
        raise ConnectionError("The garage light is not responding")
    return f"The {room} light is {state}"


def set_thermostat(degrees: float):
    """Set the heating's target temperature."""
    return "OK"


# Markets


@lookup
def search_web(query: str):
    """Search the web."""
    if "facebook" in query.lower() or "fb" in query.lower().split():
        return "Facebook is now Meta Platforms. Its ticker changed from FB to META in 2022."
    return "No results."


@tool(read_only=True, recover_with=search_web)
def get_stock(ticker: str):
    """Get a stock's latest price by its ticker symbol."""
    prices = {"META": 612.4, "AAPL": 231.15, "MSFT": 448.9}
    if ticker.upper() not in prices:
        raise Retry(f"Unknown ticker {ticker!r}")
    return {"ticker": ticker.upper(), "price": prices[ticker.upper()]}


@lookup
def get_revenue(quarter: Literal["last", "current"]):
    """Get our company's revenue for a quarter, in dollars."""
    return {"last": 184300, "current": 96750}[quarter]


# The rest serve held-out.jsonl alone. A help desk


@lookup
def search_tickets(keyword: str):
    """Search support tickets by keyword."""
    tickets = {"printer": "T-904", "vpn": "T-317"}
    return [{"ticket_id": id, "about": word} for word, id in tickets.items() if word in keyword.lower()]


@lookup
def get_ticket(ticket_id: str):
    """Get a ticket's priority and owner."""
    tickets = {
        "T-904": {"priority": "low", "owner_id": "u12"},
        "T-317": {"priority": "urgent", "owner_id": "u40"},
    }
    return _find(tickets, ticket_id, "ticket")


@lookup
def get_employee(employee_id: str):
    """Get an employee's name and team."""
    staff = {"u12": {"name": "Lena Fischer", "team": "IT"}, "u40": {"name": "Omar Haddad", "team": "Network"}}
    return _find(staff, employee_id, "employee")


def close_ticket(ticket_id: str):
    """Close a ticket."""
    get_ticket(ticket_id)
    return "Closed"


def restart_service(service: str):
    """Restart a service."""
    if "database" in service.lower():
        raise PermissionError("Only an administrator may restart the database")
    return "Restarted"


# A bank


@lookup
def get_balance(account: Literal["checking", "savings"]):
    """Get the balance of an account."""
    return {"checking": 1284.55, "savings": 9320}[account]


@lookup
def find_payee(name: str):
    """Find a saved payee by name."""
    return _find({"Nora Quinn": {"payee_id": "P-66"}, "Ivan Petrov": {"payee_id": "P-19"}}, name, "payee")


def pay(payee_id: str, amount: float):
    """Send money to a payee."""
    _find({"P-66": 1, "P-19": 1}, payee_id, "payee")
    if amount > 1284.55:
        raise ValueError("Insufficient funds")
    return {"status": "paid", "reference": "R7702"}


def freeze_card():
    """Freeze the user's bank card."""
    return "The card is frozen"


# Travel


@lookup
def search_flights(origin: str, destination: str):
    """Search for flights between two cities."""
    flights = {"Rome": [{"flight_id": "AZ204", "price": 129}], "Madrid": [{"flight_id": "IB77", "price": 88}]}
    return _find(flights, destination, "flights to")


def book_flight(flight_id: str):
    """Book a flight."""
    return _find({"AZ204": {"booking": "K3M9"}, "IB77": {"booking": "W8D2"}}, flight_id, "flight")


@lookup
def get_flight_status(flight_id: str):
    """Say whether a flight is on time."""
    return _find({"AZ204": "Delayed by 45 minutes", "IB77": "On time, gate 23"}, flight_id, "flight")


@lookup
def convert_currency(amount: float, source: str, target: str):
    """Convert money between currencies.

    Args:
        amount: How much to convert.
        source: A three-letter currency code.
        target: A three-letter currency code.
    """
    rates = {"USD": 1, "EUR": 0.8, "JPY": 150}
    return round(amount / _find(rates, source, "currency") * _find(rates, target, "currency"), 2)
