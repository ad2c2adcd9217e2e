"""Reads `site.toml`, and explains what is wrong with it."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from twin.config.site import Site
from twin.errors import SiteError

_LARGEST_BYTES = 2_000_000
# Patterns of common mistakes in a line of TOML, and the advice for each.
_COMMON_MISTAKES = {
    r"[“”„‘’]": "Use straight quotes.",  # noqa: RUF001
    r"\xa0": "It has a no-break space. Type the line again.",
    r'"[^"]*\\': "Put a path with backslashes in single quotes.",
    r"= *-?\d+,\d": "Write numbers with a decimal point.",
    r"= *-?[\d.]+ *[^\W\d_]": "Write the number without its unit.",
    r"= *(?:True|False)": "Write true or false in small letters.",
    r"= *[^\W\d_]": "Put text in quotes.",
}


def load_site(folder: Path | str, kind: type[Site] = Site) -> Site:
    """The site in `folder`, which may also be the path of its `site.toml`."""
    path = Path(folder)
    if path.is_file() and path.name != "site.toml":
        raise SiteError(f"{path} is not a site. Give the folder that holds a file named site.toml.")
    path = path if path.name == "site.toml" else path / "site.toml"
    if not path.is_file():
        raise SiteError(f"{path} does not exist. Start a site with: twin init {path.parent}")
    if path.stat().st_size > _LARGEST_BYTES:
        raise SiteError(f"{path} is larger than {_LARGEST_BYTES // 10**6} MB, the limit for a site file.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except UnicodeDecodeError:
        raise SiteError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SiteError(f"{path} is not valid TOML: {error}.{_advice_on_syntax(text, error)}") from None
    try:
        return kind.model_validate(table, context=path.parent)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing; the misspelling is the cause. A setting that may
        # be a number or a table fails as both; the complaint that it is no table is the less useful.
        first = min(
            error.errors(), key=lambda details: (not _is_unknown_key(details), details["type"] == "dict_type")
        )
        problem = _describe(first, table)
        raise SiteError(f"{path}: {problem}{'' if problem.endswith('?') else '.'}") from None


def _advice_on_syntax(text: str, error: Exception) -> str:
    """Advice for the line that the parser refused. The line is not shown, as it may hold a secret."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1 if place else -1].partition("#")[0]
    return next((f" {fix}" for mistake, fix in _COMMON_MISTAKES.items() if re.search(mistake, line)), "")


def _is_unknown_key(details: ErrorDetails) -> bool:
    return details["type"] in ("extra_forbidden", "unexpected_keyword_argument")


def _describe(details: ErrorDetails, table: dict[str, Any]) -> str:
    """Turns one of pydantic's errors into a message that says where the problem is and how to correct it."""
    *parents, key = details["loc"] or ("",)
    if _is_unknown_key(details):
        close = difflib.get_close_matches(str(key).lower(), set(_all_keys(Site.model_json_schema())), n=1)
        fix = (
            f"Did you mean '{close[0]}'?"
            if close and close[0] != key
            else "Remove it, or move it to its table"
        )
        return _located(parents, table, f"'{key}' is not a setting here. {fix}")
    if details["type"] == "missing":
        wanted = "Add a [[sensor]] table for each sensor" if key == "sensor" else "Add it"
        return _located(parents, table, f"'{key}' is missing. {wanted}")
    if details["type"] == "value_error":
        return _located(details["loc"], table, str(details["ctx"]["error"]).rstrip("."))
    if details["type"] == "tuple_type" and not parents and isinstance(details["input"], dict):
        return f"write [[{key}]] with double brackets, once for each {key}"
    return _located(
        details["loc"], table, f"{details['msg'].replace('Input', 'it')}, not {details['input']!r:.60}"
    )


def _located(location: "list[int | str] | tuple[int | str, ...]", table: Any, problem: str) -> str:
    """Puts the place before the problem, calling a table in a list by its name."""
    words: list[str] = []
    for step in location:
        if isinstance(table, list) and isinstance(step, int) and step < len(table):
            table = table[step]
            name = table.get("name") if isinstance(table, dict) else None
            words[-1] += f" '{name}'" if name else f" number {step + 1}"
        elif isinstance(table, dict) and step in table:
            table = table[step]
            words.append(str(step))
    return f"{', '.join(words)}: {problem}" if words else problem


def _all_keys(schema: dict[str, Any]) -> Iterator[str]:
    for definition in (schema, *schema["$defs"].values()):
        yield from definition.get("properties", ())
