"""Stand-in tools for a pharmacy, a school, a town's utilities, a letting agency and a deploy system."""

from typing import Literal

from records import fold, pick

from treadle import tool
from treadle.toolbox import calculate as calculate

# Pharmacy

_PRESCRIPTIONS = {
    70412: ("Levothyroxine 50 mcg", "Dr Haddad", 4, 84, 1, 6.4),
    70455: ("Metformin 500 mg", "Dr Lindqvist", 2, 114, 3, 4.75),
    70468: ("Atorvastatin 20 mg", "Dr Lindqvist", 1, 30, 1, 9.2),
    70490: ("Sumatriptan 50 mg", "Dr Okafor", 3, 6, None, 12.0),
}
_STOCK = {
    "Ibuprofen 400 mg": {"Central": 0, "Riverside": 26, "Northgate": 0},
    "Paracetamol 500 mg": {"Central": 41, "Riverside": 18, "Northgate": 33},
    "Loratadine 10 mg": {"Central": 0, "Riverside": 0, "Northgate": 13},
}
_SLOTS = {
    "V-208": ("flu", "2031-10-06", "09:20", "Central"),
    "V-211": ("flu", "2031-10-06", "16:40", "Riverside"),
    "V-219": ("flu", "2031-10-08", "11:00", "Riverside"),
    "V-305": ("tetanus", "2031-10-09", "10:30", "Northgate"),
    "V-302": ("tetanus", "2031-10-07", "15:10", "Central"),
}
_Branch = Literal["Central", "Riverside", "Northgate"]


@tool(read_only=True)
def listPrescriptions() -> list[dict]:
    """Gets the signed-in patient's repeat prescriptions."""
    keys = ("drug", "prescriber", "refillsLeft", "tabletsPerPack", "tabletsPerDay", "copayPerRefillEur")
    return [
        {"rxNumber": number, **dict(zip(keys, row, strict=False))} for number, row in _PRESCRIPTIONS.items()
    ]


@tool(read_only=True)
def checkStock(productName: str) -> dict:
    """Gets how many packs of an over-the-counter product each branch has.

    @param productName the generic name, e.g. "aspirin"
    """
    found = {name: packs for name, packs in _STOCK.items() if fold(name)[:6] in fold(productName)}
    return found or {"error": f"No product matches {productName!r}"}


@tool(read_only=True)
def findVaccineSlots(vaccine: Literal["flu", "tetanus"]) -> list[dict]:
    """Gets the free vaccination appointments at all branches."""
    return [
        {"slotId": slot, "date": day, "time": at, "branch": branch}
        for slot, (kind, day, at, branch) in _SLOTS.items()
        if kind == vaccine
    ]


def requestRefill(rxNumber: int, pickupBranch: _Branch | None = None) -> dict:
    """Orders one refill of a prescription.

    @param rxNumber the prescription's number
    @param pickupBranch defaults to the patient's usual branch
    """
    if rxNumber not in _PRESCRIPTIONS:
        return {"error": "Unknown rxNumber"}
    if rxNumber == 70490:
        return {"error": "Refill refused: Dr Okafor must review this prescription first"}
    branch = pickupBranch or "Central"
    return {"drug": _PRESCRIPTIONS[rxNumber][0], "branch": branch, "pickupCode": f"K{rxNumber % 97}M"}


def bookVaccineSlot(slotId: str) -> dict:
    """Books a vaccination appointment.

    @param slotId from findVaccineSlots
    """
    if slotId.upper() not in _SLOTS:
        return {"error": "Unknown slotId"}
    return {
        "booked": True,
        **dict(zip(("vaccine", "date", "time", "branch"), _SLOTS[slotId.upper()], strict=False)),
    }


# School

_ALUMNOS = {
    "A-318": ("Lucía Ferrer", "2º ESO B", "Amparo Roig", 42.5),
    "A-527": ("Mateo Ferrer", "5º Primaria A", "Julián Bosch", 6.0),
}
_NOTAS = {
    "A-318": {"Matemáticas": 4.5, "Lengua": 8.0, "Inglés": 9.0, "Historia": 7.5},
    "A-527": {"Matemáticas": 8.5, "Lengua": 6.0, "Inglés": 7.0, "Ciencias": 9.5},
}


def listar_hijos():
    """Los hijos de la familia: código de alumno, curso, tutor y saldo del comedor en euros."""
    campos = ("nombre", "curso", "tutor", "saldo_comedor")
    return [{"cod_alumno": cod, **dict(zip(campos, fila, strict=False))} for cod, fila in _ALUMNOS.items()]


def ver_notas(cod_alumno: str):
    """Las notas del trimestre, de 0 a 10. El código sale de listar_hijos."""
    return pick(_NOTAS, cod_alumno, "cod_alumno")


def avisar_ausencia(cod_alumno: str, fecha: str, motivo: Literal["enfermedad", "cita_medica", "familiar"]):
    """Comunica al colegio que un alumno falta un día (fecha en formato AAAA-MM-DD)."""
    return f"Ausencia registrada: {pick(_ALUMNOS, cod_alumno, 'cod_alumno')[0]}, {fecha}, {motivo}."


def recargar_comedor(cod_alumno: str, importe: float):
    """Añade euros al saldo del comedor de un alumno, con cargo a la cuenta de la familia."""
    nombre, *_, saldo = pick(_ALUMNOS, cod_alumno, "cod_alumno")
    if importe > 150:
        raise ValueError("El banco ha rechazado el cargo. No se ha recargado nada. Llame a secretaría.")
    return f"Recarga hecha. Nuevo saldo de {nombre}: {saldo + importe:.2f} EUR."


def escribir_tutor(cod_alumno: str, mensaje: str):
    """Envía un mensaje al tutor o a la tutora de un alumno."""
    return f"Mensaje enviado a {pick(_ALUMNOS, cod_alumno, 'cod_alumno')[2]}."


# Town utilities

_METERS = {
    "E-40917": {"type": "electricity", "last_reading": 18240, "unit": "kWh", "eur_per_unit": 0.32},
    "W-22063": {"type": "water", "last_reading": 612, "unit": "m3", "eur_per_unit": 2.15},
}
_BILLS = {
    "INV-3101": {"for": "electricity", "month": "January", "amount_eur": 96.4, "status": "paid"},
    "INV-3144": {"for": "electricity", "month": "February", "amount_eur": 118.7, "status": "unpaid"},
    "INV-3152": {"for": "water", "month": "February", "amount_eur": 38.9, "status": "unpaid"},
}


@tool(read_only=True)
def get_meters() -> dict:
    """Return the household's meters by serial number, with their last readings and unit prices."""
    return _METERS


@tool(read_only=True)
def get_bills(status: Literal["all", "paid", "unpaid"] = "all") -> dict:
    """Return the household's utility bills by invoice number."""
    return {number: bill for number, bill in _BILLS.items() if status in ("all", bill["status"])}


@tool(read_only=True)
def check_outages(postcode: str) -> str:
    """Report power and water outages in an area.

    Args:
        postcode (str): Five digits.
    """
    if postcode.strip() == "48301":
        raise ConnectionError("the outage map has no data feed for this district")
    if postcode.strip() == "48155":
        return "Water is off: burst main in Lindenweg. Repair expected in 6 hours. Power is normal."
    return "No known outages."


def submit_reading(serial: str, reading: int) -> dict:
    """Submit a meter reading for billing.

    Args:
        serial (str): The meter's serial number.
        reading (int): The whole number on the dial.
    """
    meter = pick(_METERS, serial, "meter")
    if reading < meter["last_reading"]:
        raise ValueError(f"Rejected: lower than the last reading, {meter['last_reading']}")
    return {"accepted": True, "used": reading - meter["last_reading"], "unit": meter["unit"]}


def pay_bill(invoice_number: str) -> dict:
    """Pay a bill in full by direct debit.

    Args:
        invoice_number (str): As given by get_bills.
    """
    bill = pick(_BILLS, invoice_number, "invoice")
    if bill["status"] == "paid":
        raise ValueError("This bill is already paid")
    return {"paid_eur": bill["amount_eur"], "receipt": "RC-" + invoice_number.strip()[:-4:-1]}


def book_bulky_pickup(item: str, date: str) -> dict:
    """Have the town collect a bulky item from the household's kerb.

    Args:
        item (str): What is to be collected.
        date (str): The day, YYYY-MM-DD.
    """
    if date[5:] in ("12-24", "12-25", "12-31"):
        raise ValueError("Not booked: there are no collections on that day")
    return {"pickup": "BW-764", "item": item, "date": date}


# Letting agency

_LISTINGS = {
    2041: ("Alder Street 12", "Eastbank", 1, 640, 85, False),
    2057: ("Mill Lane 3", "Eastbank", 2, 820, 115, True),
    2063: ("Quarry Road 48", "Eastbank", 2, 765, 140, False),
    2078: ("Chapel Row 7", "Hillcrest", 3, 980, 160, True),
    2085: ("Orchard Close 21", "Hillcrest", 1, 590, 70, True),
}
_TICKETS = {
    "MT-611": {"issue": "Boiler loses pressure", "status": "scheduled", "contractor": "Brandt Heating"},
    "MT-624": {"issue": "Bedroom blind is stuck", "status": "open", "contractor": None},
    "MT-630": {"issue": "Intercom does not ring", "status": "open", "contractor": None},
}


def listing_search(
    district: Literal["Eastbank", "Hillcrest"] | None = None, bedrooms: int | None = None
) -> list[dict]:
    """Flats to let, with monthly rent and service charge in euros. Without filters, all of them."""
    keys = ("address", "district", "bedrooms", "rent", "service_charge", "pets_allowed")
    return [
        {"listing": number, **dict(zip(keys, row, strict=False))}
        for number, row in _LISTINGS.items()
        if district in (None, row[1]) and bedrooms in (None, row[2])
    ]


def viewing_book(listing: int, when: str) -> dict:
    """Book a viewing of a flat. Example: listing=1999, when="2031-01-30 09:15"."""
    if listing not in _LISTINGS:
        return {"error": "no such listing"}
    if listing == 2078:
        return {"error": "not booked: the owner has suspended all viewings of this flat"}
    return {"viewing": "confirmed", "address": _LISTINGS[listing][0], "when": when, "agent": "Noor Petrov"}


def ticket_list() -> list[dict]:
    """The repair tickets for the tenant's current flat."""
    return [{"ref": ref, **ticket} for ref, ticket in _TICKETS.items()]


def ticket_create(description: str, priority: Literal["normal", "urgent"] = "normal") -> dict:
    """Report something that needs repair in the tenant's current flat."""
    return {"ref": "MT-648", "description": description, "priority": priority}


def ticket_close(ref: str) -> dict:
    """Close a repair ticket that is no longer needed. Example: ref="MT-100"."""
    if ref.upper() not in _TICKETS:
        return {"error": "no such ticket"}
    return {"ref": ref.upper(), "status": "closed"}


# Deploy system

_Env = Literal["stg", "prod"]
_SERVICES = {
    "checkout": {"prod": ("4.12.0", 6, 7.8), "stg": ("4.13.1", 1, 0.2)},
    "search": {"prod": ("2.8.3", 4, 0.3), "stg": ("2.9.0", 2, 0.1)},
    "mailer": {"prod": ("1.5.7", 3, 0.6), "stg": ("1.5.7", 1, 0.0)},
}
_BUILDS = {
    "checkout": ((9127, "4.13.1", "passed", "rfoster"), (9102, "4.12.0", "passed", "akimura")),
    "search": (
        (9140, "2.9.2", "FAILED test_ranking_ties", "dnovak"),
        (9133, "2.9.1", "passed", "akimura"),
        (9118, "2.9.0", "passed", "dnovak"),
    ),
    "mailer": ((9136, "1.6.0", "passed", "lbianchi"), (9071, "1.5.7", "passed", "rfoster")),
}


@tool(read_only=True)
def svc_stat(svc: str, env: _Env) -> str:
    """running version, replicas, err rate. svc: checkout|search|mailer"""
    version, replicas, errors = pick(_SERVICES, svc, "svc")[env]
    return f"{svc}/{env} ver={version} replicas={replicas} err_rate={errors}% mem_per_replica=96MB"


@tool(read_only=True)
def ci_ls(svc: str) -> str:
    """recent CI builds, newest first"""
    builds = pick(_BUILDS, svc, "svc")
    return "\n".join(f"bid={bid} ver={ver} {result} by={who}@example.com" for bid, ver, result, who in builds)


def dpl(bid: int, env: _Env) -> str:
    """deploy a CI build by its id"""
    for svc, builds in _BUILDS.items():
        for number, version, result, _ in builds:
            if number != bid:
                continue
            if result != "passed":
                raise RuntimeError("exit 1: build did not pass CI")
            if (svc, env) == ("mailer", "prod"):
                raise RuntimeError("exit 3: nothing deployed, mailer/prod is under a change freeze")
            return f"{svc}/{env} now on {version}"
    raise LookupError(f"exit 2: no build {bid}")


def rb(svc: str, env: _Env) -> str:
    """roll svc back to its previous release"""
    pick(_SERVICES, svc, "svc")
    previous = {"checkout": "4.11.6", "search": "2.8.2", "mailer": "1.5.6"}[fold(svc)]
    return f"{svc}/{env} rolled back to {previous}"


def scl(svc: str, env: _Env, n: int) -> str:
    """scale svc to n replicas"""
    return f"{svc}/{env} replicas {pick(_SERVICES, svc, 'svc')[env][1]} -> {n}"
