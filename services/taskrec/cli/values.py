"""Values as people write them in flags."""

import re
from typing import Annotated

import typer
from google.protobuf.duration_pb2 import Duration

from taskrec.errors import InvalidArgumentError


def whole(text: str) -> int:
    """Parses a count that fits a request's field."""
    if not str(text).isdecimal() or float(text) >= 2**31:
        raise typer.BadParameter(f"must be a whole number from 0 to {2**31 - 1:,}, not {text!r}")
    return int(text)


VersionOption = Annotated[
    int,
    typer.Option(
        parser=whole, metavar="N", show_default=False, help="The model version. Default: the live one."
    ),
]
EncodingOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="The file's encoding, such as cp1252. Default: UTF-8.")
]
_SECONDS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1}


def duration_of(flag: str, text: str | None) -> Duration | None:
    if text is None:
        return None
    if text.strip().lower() in ("0", "never", "all", "forever"):
        return Duration()
    if not (found := re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([wdhms])", text.strip())):
        raise InvalidArgumentError(flag, f"must be such as 90s, 15m, 12h, 30d or 8w, or else 0, not {text!r}")
    duration = Duration()
    duration.FromMilliseconds(round(float(found[1]) * _SECONDS[found[2]] * 1000))
    return duration


def spelled(duration: Duration, zero: str) -> str:
    seconds = duration.ToMilliseconds() / 1000
    unit = next((unit for unit in "dhm" if seconds % _SECONDS[unit] == 0), "s")
    return f"{seconds / _SECONDS[unit]:g}{unit}" if seconds else zero


def pairs_of(flag: str, given: list[str] | None) -> dict[str, str]:
    for pair in given or ():
        if "=" not in pair:
            raise InvalidArgumentError(flag, f"must be NAME=VALUE, not {pair!r}")
    return dict(pair.split("=", 1) for pair in given or ())
