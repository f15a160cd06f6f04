"""Settings are the agent's options as a dict. They come in layers: config file, chat, command line."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from treadle import UsageError
from treadle.cli.credentials import remember_secrets
from treadle.folders import config_folder

Settings = dict[str, Any]

_KEYS = ("key_from", "key_command")
_TEXT, _LIST = ((str,), "a string"), ((str, list), "a list of strings")
_COUNT, _AMOUNT = ((int,), "a whole number above 0"), ((int, float), "a number above 0")
_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "model": _TEXT,
    "base_url": _TEXT,
    "key_from": _TEXT,
    "key_command": _TEXT,
    "system": _TEXT,
    "tools": _LIST,
    "mcp": _LIST,
    "options": ((dict,), "a table, headed [options]"),
    "code": ((bool,), "true or false"),
    "sandbox": ((bool,), "true or false"),
    "max_steps": _COUNT,
    "token_budget": _COUNT,
    "cost_budget": _AMOUNT,
    "timeout": _AMOUNT,
}


def config_path() -> Path:
    return config_folder() / "config.toml"


def read_config() -> Settings:
    path = config_path()
    if not path.exists():
        return {}
    import tomllib

    from treadle.toolbox import decode_text

    try:
        settings = tomllib.loads(decode_text(path.read_bytes()))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {error}") from None
    for key, value in settings.items():
        if key not in _KINDS:
            known = f"The settings are {', '.join(_KINDS)}; the model's own go under [options]."
            raise UsageError(f"{path} has an unknown setting, {key}. {known}")
        if not _fits(value, _KINDS[key][0]):
            raise UsageError(f"In {path}, {key} must be {_KINDS[key][1]}.")
    if "options" in settings:
        from treadle.cli.model_options import checked

        if misplaced := sorted(settings["options"].keys() & _KINDS.keys() - {"tools", "options"}):
            raise UsageError(f"In {path}, move {misplaced[0]} above [options].")
        try:
            checked(settings["options"])
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None
    return anchored(settings, path.parent)


def _fits(value: object, types: tuple[type, ...]) -> bool:
    if isinstance(value, list) and not all(isinstance(item, str) for item in value):
        return False
    return type(value) in types and not (isinstance(value, int | float) and value is not False and value <= 0)


def layered(below: Settings, options: Settings) -> Settings:
    """The options that were given, over the settings below."""
    given = {key: value for key, value in options.items() if value not in (None, ())}
    if pairs := given.pop("option", None):
        from treadle.cli.model_options import parsed

        given["options"] = below.get("options", {}) | parsed(pairs)
    remember_secrets(below)  # A key that this run has no use for is still a key.
    remember_secrets(given)
    # An address is for one kind of server, and a key for one address.
    stale: tuple[str, ...] = ()
    if "model" in given and _vendor(given["model"]) != _vendor(below.get("model", "")):
        stale = ("base_url", *_KEYS)
    elif given.get("base_url") not in (None, below.get("base_url")) or given.keys() & _KEYS:
        stale = _KEYS
    below = {key: value for key, value in below.items() if key not in stale}
    settings = below | anchored(given, Path.cwd())
    if given.get("sandbox"):  # In the config file it offers no shell, and only confines one that is offered.
        settings["tools"] = list(dict.fromkeys([*settings.get("tools", ["default"]), "shell"]))
    return settings


def _vendor(model: str) -> str:
    return model.partition(":")[0]


def anchored(settings: Settings, folder: Path) -> Settings:
    """With files' paths made absolute, so that they name the same files from any directory."""

    def anchor(entries: list[str], suffix: str) -> list[str]:
        return [str(folder / os.path.expanduser(e)) if is_file(e, suffix, folder) else e for e in entries]

    found = {key: _listed(settings[key]) for key in ("tools", "mcp") if key in settings}
    if "tools" in found:
        names = [name.strip() for entry in found["tools"] for name in _split(entry, folder)]
        found["tools"] = anchor([name for name in names if name], ".py")
    if "mcp" in found:
        found["mcp"] = anchor(found["mcp"], ".json")
    return settings | found


def is_file(entry: str, suffix: str, folder: Path = Path()) -> bool:
    """Whether this names a file, as opposed to a URL or a command line that ends with one."""
    if not entry.endswith(suffix) or "://" in entry:
        return False
    return suffix == ".py" or " " not in entry or os.path.isfile(folder / os.path.expanduser(entry))


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


def _split(entry: str, folder: Path) -> list[str]:
    return [entry] if os.path.isfile(folder / entry) else entry.split(",")
