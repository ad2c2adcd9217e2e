"""Phrases that messages share."""

from collections.abc import Iterable


def listed(names: Iterable[object], most: int = 12) -> str:
    """Each name once, and past `most` only how many more there are."""
    distinct = list(dict.fromkeys(map(str, names)))
    more = f" and {len(distinct) - most} more" if len(distinct) > most else ""
    return ", ".join(distinct[:most]) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
