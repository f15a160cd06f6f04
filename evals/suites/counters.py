"""Stand-in tools for counters.jsonl: five domains, each in its own style. All data is made up."""

from typing import Literal

from records import fold, matches, pick

from treadle import tool
from treadle.toolbox import calculate as calculate


def _record(table, fields, key, what):
    return dict(zip(fields, pick(table, key, what), strict=True))


# Library: verbose names with Google-style docstrings.

_LOAN_FIELDS = (
    "title",
    "borrower",
    "home_branch",
    "days_overdue",
    "fine_per_day_in_pence",
    "times_renewed",
    "readers_waiting",
)
_LOANS = {
    "LN-30418": ("The Salt Orchard", "Imogen Thrale", "Northgate", 0, 15, 1, 0),
    "LN-30452": ("Bridges of the Baltic", "Casimir Wendle", "Eastbrook", 23, 17, 2, 0),
    "LN-30477": ("A Winter of Foxes", "Odile Farrant", "Millhaven", 0, 15, 0, 4),
    "LN-30503": ("Knots for Beginners", "Odile Farrant", "Northgate", 6, 10, 1, 0),
    "LN-30529": ("The Glass Almanac", "Rufus Okonkwo", "Eastbrook", 41, 20, 3, 0),
    "LN-30561": ("Sourdough Sundays", "Beatriz Almedro", "Millhaven", 12, 15, 0, 2),
    "LN-30586": ("Moths of the Uplands", "Henrik Dovetail", "Northgate", 0, 20, 0, 0),
}


@tool(read_only=True)
def search_current_loans_by_title_or_borrower(search_text: str) -> list:
    """Search the books that are currently on loan from the library.

    Args:
        search_text: Some words from the title of the book, or the name of the borrower.

    Returns:
        The loan identifier, the title and the borrower of every loan that matches.
    """
    return [
        {"loan_identifier": key, "title": row[0], "borrower": row[1]}
        for key, row in _LOANS.items()
        if matches(search_text, f"{row[0]} {row[1]}")
    ]


def retrieve_full_details_of_loan(loan_identifier: str) -> dict:
    """Retrieve everything that the library has on record about one loan.

    Args:
        loan_identifier: The identifier of the loan, in the form LN-00000.

    Returns:
        The title, the borrower, the book's home branch, the days overdue, the daily fine, the number of
        renewals so far and the number of readers who are waiting for the book.
    """
    return {"loan_identifier": loan_identifier.upper()} | _record(
        _LOANS, _LOAN_FIELDS, loan_identifier, "loan"
    )


def renew_loan_for_additional_weeks(loan_identifier: str, number_of_weeks: int) -> dict:
    """Renew a loan, so that the borrower may keep the book for longer.

    Args:
        loan_identifier: The identifier of the loan that is to be renewed.
        number_of_weeks: How many more weeks the borrower has asked for.
    """
    pick(_LOANS, loan_identifier, "loan")
    if fold(loan_identifier) == "ln-30586":
        raise RuntimeError("The renewal was refused because the lending university has recalled this book")
    return {"renewed": loan_identifier.upper(), "weeks_added": number_of_weeks}


def record_book_as_returned(loan_identifier: str, condition_of_book: Literal["good", "damaged"]) -> dict:
    """Record that a book has been brought back, which closes the loan.

    Args:
        loan_identifier: The identifier of the loan that is to be closed.
        condition_of_book: The state that the book was in when it came back.
    """
    pick(_LOANS, loan_identifier, "loan")
    return {"returned": loan_identifier.upper(), "condition_of_book": condition_of_book}


def send_overdue_reminder_to_borrower(
    loan_identifier: str, delivery_method: Literal["email", "letter"]
) -> dict:
    """Send the library's standard reminder to the borrower of a book.

    Args:
        loan_identifier: The identifier of the loan that the reminder is about.
        delivery_method: Whether the reminder goes by email or as a letter in the post.
    """
    return {"reminder_sent_to": pick(_LOANS, loan_identifier, "loan")[1], "delivery_method": delivery_method}


# Parcels: terse abbreviations.

_PCL_FIELDS = ("rcpt", "sender", "shelf", "wt_g", "days_held", "cod_eur")
_PCLS = {
    "PK7204": ("Marta Quillon", "Brindle Books", "D17", 840, 3, 0),
    "PK7231": ("Yusuf Tarrow", "Voltique", "F42", 365, 16, 58),
    "PK7258": ("Greta Solvang", "Teeland", "B29", 478, 5, 137),
    "PK7276": ("Paolo Ventresca", "Ferrolux", "G63", 295, 9, 86),
    "PK7293": ("Nadia Belcourt", "Maison Lurel", "C38", 612, 2, 0),
    "PK7315": ("Dermot Haskew", "Anglers Nook", "E54", 187, 19, 49),
    "PK7340": ("Lidia Monteverde", "Papelia", "A76", 930, 7, 0),
}


def pcl_srch(q: str) -> list:
    """find held parcels by rcpt name -> trk nos"""
    return [{"trk": key, "rcpt": row[0]} for key, row in _PCLS.items() if matches(q, row[0])]


@tool(read_only=True)
def pcl_inf(trk: str) -> dict:
    """parcel info: rcpt, sender, shelf, wt (g), days held, cash due on pickup (cod). trk=PK0000"""
    return {"trk": trk.upper()} | _record(_PCLS, _PCL_FIELDS, trk, "parcel")


def pcl_rts(trk: str) -> dict:
    """return parcel to sender. no undo"""
    row = pick(_PCLS, trk, "parcel")
    if fold(trk) == "pk7340":
        raise RuntimeError("E41 rts rejected: sender acct closed")
    return {"ok": True, "trk": trk.upper(), "rts_to": row[1]}


def pcl_mv(trk: str, shelf: str) -> dict:
    """move parcel to other shelf. shelf=letter+2 digits"""
    pick(_PCLS, trk, "parcel")
    return {"ok": True, "trk": trk.upper(), "shelf": shelf.upper()}


def hld_ext(trk: str, d: int) -> dict:
    """extend hold by d days"""
    pick(_PCLS, trk, "parcel")
    if fold(trk) == "pk7315":
        raise RuntimeError("E17 ext denied: carrier max hold reached")
    return {"ok": True, "trk": trk.upper(), "days_added": d}


def sms_rcpt(trk: str, txt: str) -> dict:
    """send sms to parcel rcpt"""
    return {"ok": True, "to": pick(_PCLS, trk, "parcel")[0], "txt": txt}


# Ski hire: names and docstrings in German.

_VERLEIH_FELDER = ("kunde", "modell", "laenge_cm", "spind", "tage", "tagespreis_eur", "versichert")
_VERLEIHE = {
    "V-8103": ("Annika Rehwald", "Firnblitz", 158, 214, 6, 39, True),
    "V-8127": ("Gaspard Lunel", "Gratwind", 177, 352, 14, 43, False),
    "V-8146": ("Chiara Montefosco", "Schneehase", 149, 187, 4, 28, False),
    "V-8168": ("Tobias Kranewitt", "Gratwind", 184, 426, 7, 47, True),
    "V-8185": ("Fiona Aldergrove", "Firnblitz", 163, 295, 5, 36, True),
    "V-8209": ("Duarte Semedal", "Tiefgang", 171, 138, 3, 52, False),
    "V-8224": ("Callum Aldergrove", "Tiefgang", 180, 296, 5, 52, False),
}


@tool(read_only=True)
def verleih_suchen(kundenname: str) -> list:
    """Sucht laufende Skiverleihe nach dem Namen des Kunden und liefert die Verleihnummern."""
    return [
        {"verleihnummer": key, "kunde": row[0]}
        for key, row in _VERLEIHE.items()
        if matches(kundenname, row[0])
    ]


@tool(read_only=True)
def verleih_anzeigen(verleihnummer: str) -> dict:
    """Zeigt Kunde, Skimodell, Länge, Spind, Miettage, Tagespreis und Versicherung eines Verleihs.

    :param verleihnummer: im Format V-0000
    """
    return {"verleihnummer": verleihnummer.upper()} | _record(
        _VERLEIHE, _VERLEIH_FELDER, verleihnummer, "rental"
    )


def verleih_verlaengern(verleihnummer: str, zusatztage: int) -> dict:
    """Verlängert einen Verleih kostenpflichtig.

    :param verleihnummer: im Format V-0000
    :param zusatztage: Anzahl der zusätzlichen Tage
    """
    zeile = pick(_VERLEIHE, verleihnummer, "rental")
    if fold(verleihnummer) == "v-8209":
        raise RuntimeError("Verlängerung nicht möglich: Die Ski sind danach anderweitig reserviert")
    return {
        "status": "verlängert",
        "verleihnummer": verleihnummer.upper(),
        "tage_gesamt": zeile[4] + zusatztage,
    }


def werkstatt_beauftragen(
    verleihnummer: str, arbeit: Literal["wachsen", "kanten_schleifen", "bindung_einstellen"]
) -> dict:
    """Gibt der Werkstatt einen Auftrag für die Ski eines Verleihs.

    :param verleihnummer: im Format V-0000
    :param arbeit: was gemacht werden soll
    """
    pick(_VERLEIHE, verleihnummer, "rental")
    return {"status": "beauftragt", "verleihnummer": verleihnummer.upper(), "arbeit": arbeit}


def versicherung_buchen(verleihnummer: str) -> dict:
    """Bucht die Bruch- und Diebstahlversicherung zu einem Verleih und belastet die Karte des Kunden."""
    pick(_VERLEIHE, verleihnummer, "rental")
    if fold(verleihnummer) == "v-8127":
        raise RuntimeError("Zahlung abgelehnt: Die hinterlegte Karte ist abgelaufen")
    return {"status": "versichert", "verleihnummer": verleihnummer.upper()}


# Marina: camelCase with JSDoc.

_VISIT_FIELDS = ("boat", "skipper", "berth", "draftCm", "nights", "nightlyFeeEur", "powerUsedKwh", "paid")
_VISITS = {
    "MV-2041": ("Kittiwake", "Alasdair Penhallow", "P14", 165, 12, 38, 74, True),
    "MV-2066": ("Belle Étoile", "Maëlle Kervarec", "P27", 195, 17, 46, 143, False),
    "MV-2089": ("Tramontana", "Ignasi Rocabert", "Q33", 235, 8, 64, 268, True),
    "MV-2112": ("Seeschwalbe", "Wiebke Tornquist", "R19", 140, 5, 33, 57, False),
    "MV-2137": ("Andorinha", "Caetano Vilarinho", "Q48", 210, 9, 51, 189, True),
    "MV-2154": ("Second Wind", "Marjorie Tull", "R26", 125, 3, 29, 22, False),
}


def findVisitingBoats(searchTerm: str) -> list:
    """Finds boats staying in the marina.
    @param {string} searchTerm - boat name or skipper name
    @returns {Array<{visitId, boat, skipper}>}"""
    return [
        {"visitId": key, "boat": row[0], "skipper": row[1]}
        for key, row in _VISITS.items()
        if matches(searchTerm, f"{row[0]} {row[1]}")
    ]


def getVisit(visitId: str) -> dict:
    """Gets a boat's berth, draft, nights booked, nightly fee, power used and whether it has paid.
    @param {string} visitId - looks like MV-0000"""
    return {"visitId": visitId.upper()} | _record(_VISITS, _VISIT_FIELDS, visitId, "visit")


def reassignBerth(visitId: str, newBerth: str) -> dict:
    """Gives a visiting boat another berth.
    @param {string} visitId
    @param {string} newBerth - pontoon letter and two digits"""
    pick(_VISITS, visitId, "visit")
    if fold(newBerth) == "p02":
        raise RuntimeError("BerthClosedError: P02 is closed for dredging")
    return {"success": True, "visitId": visitId.upper(), "berth": newBerth.upper()}


def orderFuel(visitId: str, fuelType: Literal["diesel", "petrol"], litres: int) -> dict:
    """Sends the fuel barge to a boat and charges the skipper.
    @param {string} visitId
    @param {'diesel'|'petrol'} fuelType
    @param {number} litres"""
    pick(_VISITS, visitId, "visit")
    if fuelType == "petrol":
        raise RuntimeError("OutOfStockError: the barge has no petrol left")
    return {"success": True, "visitId": visitId.upper(), "fuelType": fuelType, "litres": litres}


def emailInvoice(visitId: str) -> dict:
    """Emails the invoice for a visit to the skipper's address on file.
    @param {string} visitId"""
    return {"success": True, "sentTo": pick(_VISITS, visitId, "visit")[1]}


# Print shop: PascalCase with C# XML comments.

_JOB_FIELDS = ("Customer", "Product", "Copies", "SheetsPerCopy", "PaperGsm", "ProofApproved", "DepositEur")
_JOBS = {
    "PJ-6012": ("Harrowgate Choir", "concert programmes", 140, 6, 120, True, 45),
    "PJ-6035": ("Café Zinnober", "menus", 60, 2, 250, False, 30),
    "PJ-6058": ("Café Zinnober", "loyalty cards", 500, 1, 350, True, 25),
    "PJ-6074": ("Lumbrera Yoga", "flyers", 800, 1, 135, True, 0),
    "PJ-6091": ("Oakhollow Ramblers", "route booklets", 47, 18, 90, False, 65),
    "PJ-6117": ("Studio Pervinca", "catalogues", 85, 24, 170, True, 220),
    "PJ-6133": ("Tabuada Tutors", "posters", 35, 1, 190, False, 15),
}


def FindPrintJobs(Query: str) -> list:
    """<summary>Lists the open print jobs that match.</summary>
    <param name="Query">The customer's name, or the product.</param>"""
    return [
        {"JobId": key, "Customer": row[0], "Product": row[1]}
        for key, row in _JOBS.items()
        if matches(Query, f"{row[0]} {row[1]}")
    ]


@tool(read_only=True)
def GetPrintJob(JobId: str) -> dict:
    """<summary>Gets a job's copies, sheets per copy, paper weight, proof approval and deposit paid.</summary>
    <param name="JobId">The job number, as PJ-0000.</param>"""
    return {"JobId": JobId.upper()} | _record(_JOBS, _JOB_FIELDS, JobId, "job")


def SetCopyCount(JobId: str, Copies: int) -> dict:
    """<summary>Changes how many copies are ordered.</summary>
    <param name="JobId">The job number.</param>
    <param name="Copies">The new total.</param>"""
    pick(_JOBS, JobId, "job")
    return {"Result": "Updated", "JobId": JobId.upper(), "Copies": Copies}


def AddFinishing(JobId: str, Finish: Literal["Laminate", "Fold", "Staple", "SpiralBind"]) -> dict:
    """<summary>Adds a finishing step to a job.</summary>
    <param name="JobId">The job number.</param>
    <param name="Finish">The step to add.</param>"""
    pick(_JOBS, JobId, "job")
    if Finish == "SpiralBind":
        raise RuntimeError("InvalidOperationException: the spiral binder is out of service")
    return {"Result": "Added", "JobId": JobId.upper(), "Finish": Finish}


def ReleaseToPress(JobId: str) -> dict:
    """<summary>Starts printing a job.</summary>
    <param name="JobId">The job number.</param>"""
    return {"Result": "Printing", "JobId": JobId.upper(), "Customer": pick(_JOBS, JobId, "job")[0]}


def CancelPrintJob(JobId: str) -> dict:
    """<summary>Cancels a job and deletes its artwork.</summary>
    <param name="JobId">The job number.</param>"""
    return {"Result": "Cancelled", "JobId": JobId.upper(), "Customer": pick(_JOBS, JobId, "job")[0]}
