"""Runs a Python file that the user named. It may import its neighbours and its own package, and no more."""

from __future__ import annotations

import importlib
import sys
from contextlib import redirect_stdout
from importlib import util
from pathlib import Path
from types import ModuleType

from treadle import UsageError, redact

# Two versions of an agent have modules of the same names, and each must get its own.
_places: dict[str, Path] = {}  # where each of the user's top-level modules now comes from


def load_file(file: str) -> ModuleType:
    path = Path(file).expanduser().absolute()
    if path.suffix != ".py" or not path.is_file():
        raise UsageError(f"There is no Python file at {path}.")
    use_modules_of(path)
    known = set(sys.modules)
    sys.path.append(str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            return _run(path)
    except (Exception, SystemExit) as error:
        reason = redact(f"{type(error).__name__}: {error}")
        raise UsageError(f"Cannot load {path.name}{_line(error, path)}: {reason}") from error
    finally:
        for name in sys.modules.keys() - known:
            if "." not in name and (place := _offered(path, name)) and _is_from(sys.modules[name], place):
                _places[name] = place
        sys.path.remove(str(path.parent))


def use_modules_of(path: Path) -> None:
    """Where this file has a module of the same name as an earlier one had, imports now give this file's."""
    for name, current in _places.items():
        if (place := _offered(path, name)) and place != current:
            # Those set aside stay in sys.modules, by which the sandbox knows what code to protect.
            aside, back = f"{current}:", f"{place}:"
            for each in [each for each in sys.modules if each.partition(".")[0] == name]:
                sys.modules[aside + each] = sys.modules.pop(each)
            for each in [each for each in sys.modules if each.startswith(back)]:
                sys.modules[each.removeprefix(back)] = sys.modules.pop(each)
            _places[name] = place


def _run(path: Path) -> ModuleType:
    package = _package(path)
    if not package or _would_shadow(package):
        # Under its own name, a file called email.py would stand in for the real module.
        return _run_as(f"_treadle_{path.stem}", path)
    if package.name not in sys.modules:
        _run_as(package.name, package / "__init__.py")
    parts = (path.parent.resolve() / path.stem).relative_to(package.parent).parts
    return importlib.import_module(".".join(parts).removesuffix(".__init__"))


def _run_as(name: str, path: Path) -> ModuleType:
    spec = util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _package(path: Path) -> Path | None:
    """The outermost package that the file is a module of."""
    package = None
    for folder in (path.parent.resolve() / path.name).parents:
        if "." in folder.name + path.stem or not (folder / "__init__.py").is_file():
            break
        package = folder
    return package


def _would_shadow(package: Path) -> bool:
    """A library keeps its name. Another checkout of the same project, as `pip install -e` adds, does not."""
    if module := sys.modules.get(package.name):
        return not _is_from(module, package)
    spec = util.find_spec(package.name)
    return package.name in sys.stdlib_module_names or "-packages" in str(spec and spec.origin)


def _offered(path: Path, name: str) -> Path | None:
    if (package := _package(path)) and package.name == name:
        return package
    folder = path.parent.resolve()
    return next((place for place in (folder / f"{name}.py", folder / name) if place.exists()), None)


def _is_from(module: object, place: Path) -> bool:
    places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any(each and Path(each).resolve() == place.resolve() for each in places)


def _line(error: BaseException, path: Path) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == path.resolve()]
    return f", line {lines[-1]}" if lines else ""
