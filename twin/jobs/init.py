"""`twin init`: starts a site."""

import shutil
from pathlib import Path

import tomlkit

from twin.errors import SiteError

EXAMPLES = Path(__file__).parents[1] / "examples"


def init(folder: Path, example: str | None = None) -> Path:
    """Copies an example, or writes a site file to fill in. Gives the site file's path."""
    path = folder / "site.toml"
    known = sorted(each.parent.name for each in EXAMPLES.glob("*/site.toml"))
    if example and example.lower() not in known:
        raise SiteError(f"There is no example '{example}'. Use {', '.join(known)}.")
    for existing in (path, folder / "predictors"):
        if existing.exists():
            raise SiteError(f"{existing} already exists, and is left as it is. Choose another folder.")
    if example:
        shutil.copytree(EXAMPLES / example.lower(), folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    else:
        document = tomlkit.parse((EXAMPLES / "blank.toml").read_text(encoding="utf-8"))
        document["name"] = folder.resolve().name
        folder.mkdir(parents=True, exist_ok=True)
        path.write_text(document.as_string(), encoding="utf-8")
    return path
