"""The base class and the field types that all tables of the site file share."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Name = Annotated[str, Field(min_length=1, max_length=200)]
Position = tuple[float, float, float]


def lower_case(text: object) -> object:
    return text.strip().lower() if isinstance(text, str) else text


def hyphenated(text: object) -> object:
    """Spells a name of several words as the site file does, so that `Mean wind` is `mean-wind`."""
    return "-".join(text.lower().replace("_", " ").split()) if isinstance(text, str) else text


def _as_list(setting: object) -> object:
    return [setting] if isinstance(setting, str) else setting


ANY_CASE = BeforeValidator(lower_case)  # for a choice among words
ANY_SPELLING = BeforeValidator(hyphenated)  # for a choice among names of several words
ONE_OR_MORE = BeforeValidator(_as_list)  # for a list, of which a single item needs no brackets


def first_repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def require_distinct(names: Iterable[str], plural: str) -> None:
    if name := first_repeated(names):
        raise ValueError(f"two {plural} are named '{name}'. Give each its own name")


def optional(default: Any = None, **options: Any) -> Any:
    """A key that dumps leave out while it is unused, so that saved states from before it still match."""
    return Field(default=default, exclude_if=lambda value: value == default, **options)


class Settings(BaseModel):
    """A table of the site file. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True, defer_build=True
    )
