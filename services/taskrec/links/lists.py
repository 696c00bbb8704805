"""Reads the lists of hosts that ship with the package."""

import re
import tomllib
from importlib.resources import files


def read_lists(package: str, name: str) -> dict[str, list[str]]:
    """Each list is a TOML string of patterns between spaces, where `a.{com,fr}` is `a.com a.fr`."""
    lists = tomllib.loads(files(package).joinpath(name).read_text(encoding="utf-8"))
    return {key: [host for word in text.split() for host in _expand(word)] for key, text in lists.items()}


def _expand(word: str) -> list[str]:
    braces = re.fullmatch(r"(.*?)\{(.*?)\}(.*)", word)
    if not braces:
        return [word]
    return [host for choice in braces[2].split(",") for host in _expand(braces[1] + choice + braces[3])]
