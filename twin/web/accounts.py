"""The accounts file names who may watch, act and send samples. It holds a digest of each token."""

import hashlib
import secrets
import shutil
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, get_args

import tomlkit
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from twin.errors import SiteError
from twin.util.atomic_write import atomic_write
from twin.util.schema_version import too_new

FORMAT_VERSION = 1

Right = Literal["watch", "act", "send"]
RIGHTS: tuple[Right, ...] = get_args(Right)


class Account(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = Field(min_length=1, max_length=100, pattern=r"^\S(.*\S)?$")
    rights: tuple[Right, ...] = Field(min_length=1)
    token_sha256: str = Field(pattern="^[0-9a-f]{64}$")


class _File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format_version: int
    account: list[Account] = []


def digest(token: str) -> str:
    """Tokens are long and random, so a fast hash is enough to keep them from being guessed."""
    return hashlib.sha256(token.encode()).hexdigest()


def read_accounts(path: Path) -> list[Account]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(version := table.get("format_version"), int) and version > FORMAT_VERSION:
            raise too_new(path)
        accounts = _File.model_validate(table).account
    except ValidationError as error:
        raise SiteError(f"{path} is not an accounts file: {_first_problem(error)}") from None
    except (OSError, ValueError) as error:
        raise SiteError(f"{path} cannot be read ({error}). It is written by: twin accounts add") from None
    for field in ("name", "token_sha256"):
        if len({getattr(account, field) for account in accounts}) < len(accounts):
            raise SiteError(f"{path}: two accounts have the same {field}. Remove one of them.")
    return accounts


def add_account(path: Path, name: str, rights: Iterable[str]) -> str:
    """Adds an account, and returns its token, which is kept nowhere. Whoever may act may also watch."""
    accounts = read_accounts(path) if path.exists() else []
    token, wanted = secrets.token_urlsafe(24), list(rights)
    if any(account.name == name for account in accounts):
        raise SiteError(f"{path} already has '{name}'. To give it a new token, remove it and add it again.")
    granted = tuple(dict.fromkeys(["watch", *wanted] if "act" in wanted else wanted))
    try:
        account = Account.model_validate({"name": name, "rights": granted, "token_sha256": digest(token)})
    except ValidationError as error:
        raise SiteError(f"The account cannot be added: {_first_problem(error)}") from None
    _write(path, [*accounts, account])
    return token


def remove_account(path: Path, name: str) -> None:
    accounts = read_accounts(path)
    if not any(account.name == name for account in accounts):
        raise SiteError(f"{path} has no account '{name}'. twin accounts list names them.")
    _write(path, [account for account in accounts if account.name != name])


def _write(path: Path, accounts: list[Account]) -> None:
    """A new file is its owner's alone, since the digests also sign the browsers' sessions."""
    content = _File(format_version=FORMAT_VERSION, account=accounts).model_dump(mode="json")
    with atomic_write(path) as scratch:
        scratch.touch(0o600)
        if path.exists():
            shutil.copymode(path, scratch)
        scratch.write_text(tomlkit.dumps(content), encoding="utf-8")


def _first_problem(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{' '.join(map(str, first['loc']))}: {first['msg']}."
