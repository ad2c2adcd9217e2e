"""The base class and the field types that all tables of the site file share."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Name = Annotated[str, Field(min_length=1, max_length=200)]
Position = tuple[float, float, float]


def lower_case(text: object) -> object:
    return text.strip().lower() if isinstance(text, str) else text


ANY_CASE = BeforeValidator(lower_case)  # for a choice among words


def optional(default: Any = None, **options: Any) -> Any:
    """A key that dumps leave out while it is unused, so that saved states from before it still match."""
    return Field(default=default, exclude_if=lambda value: value == default, **options)


class Settings(BaseModel):
    """A table of the site file. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True)
