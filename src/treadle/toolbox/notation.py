"""Arithmetic as people write it, turned into Python's. What has two readings is refused."""

import re

from treadle import Retry

_CURRENCIES = "$€£¥"
_SIGNS = str.maketrans(
    {"^": "**", "\N{MULTIPLICATION SIGN}": "*", "·": "*", "÷": "/", "π": "pi"}
    | {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-"}
    | dict.fromkeys(_CURRENCIES, " ")
)
_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_LOWERED = str.maketrans(_RAISED, "0123456789-")
_NOTATIONS = {
    r"\bplus\b": "+",
    r"\bminus\b": "-",
    r"\b(?:times|multiplied by)\b|(?<=[\d)]) ?x ?(?=[\d(])": "*",
    r"\bdivided by\b": "/",
    r"\bmath\.|= ?\??$": "",
    r" % (?=-\S)": " mod ",
    r" ?(?:%|percent\b)": "%",
    r"(?<![\w.])(\d+)!(?![!=])": r"factorial(\1)",
    r"(?<![\w.])0+(?=\d)": "",
}
_HEXADECIMAL = r"(?<![\w.])0x[\da-f]+"
_THOUSANDS = r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?!,?\d)"
_PERCENTAGE = r"(?<![\d.])([\d.]+)%(?= ?(?:$|[-+*/),]))"  # With a number after it, % gives a remainder.
# 48 + 15% is 55.2 or 48.15, though (1 + 15%) is the same either way. 10% -3 may be a remainder.
_TWO_READINGS = rf"[\w)%](?<!\(1) ?[-+] ?{_PERCENTAGE}(?! ?\*)|% ?-\S|(?:/|\*\*) ?[\d.]+% ?of\b"
_DAY = r"(?:[0-2]?\d|3[01])"
_DATE = rf"""(?x) (?<![\w.])
    (?: \d{{4}} ([-/]) {_DAY} \1 {_DAY} | {_DAY} ([-/]) {_DAY} \2 (?:\d\d){{1,2}}
      | \d+ [-/] 0\d | 0\d [-/] \d+ )
    (?![\d.])"""


def as_python(expression: str) -> str:
    if len(set(_CURRENCIES).intersection(expression)) > 1:
        raise Retry("That mixes currencies. Convert them first, and leave their signs out.")
    text = " ".join(expression.lower().translate(_SIGNS).split())
    if date := re.search(_DATE, text):
        raise Retry(f"{date[0]} looks like a date, and this works only on numbers. If it is not, add spaces.")
    text = re.sub(f"[{_RAISED}]+", lambda power: f"**({power[0].translate(_LOWERED)})", text)
    text = re.sub(_HEXADECIMAL, lambda number: str(int(number[0], 16)), text)
    text = _without_thousands(text)
    for notation, python in _NOTATIONS.items():
        text = re.sub(notation, python, text)
    if re.search(_TWO_READINGS, text):
        raise Retry("That % has two readings. Write a percentage as a factor, as in 48 * 1.15, or use mod.")
    text = re.sub(r"% ?of\b", "%*", text)
    return re.sub(_PERCENTAGE, r"(\1/100)", text).replace("mod", "%").strip()


def _without_thousands(text: str) -> str:
    if not re.search(r"\b(?:min|max|gcd|lcm|pow|log|comb)\b", text):
        return re.sub(_THOUSANDS, lambda number: number[0].replace(",", ""), text)
    # In max(1,234) the comma parts two numbers. In max(1,234, 5) or log(1,000) it may not.
    if re.search(_THOUSANDS, text) and re.search(r", |,0\d\d", text):
        raise Retry("Those commas have two readings. Put none inside a number, and a space after the others.")
    return text
