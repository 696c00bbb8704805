"""Groups of options that several commands share, and groups of commands that have a default."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer
from typer.core import TyperGroup


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer each dataclass parameter as its fields, and hands the command the dataclass."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {one.name: one.annotation for one in own if is_dataclass(one.annotation)}
    shown = [one for one in own if one.name not in groups]
    for kind in reversed(groups.values()):
        shown += inspect.signature(kind).parameters.values()

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, kind in groups.items():
            values[name] = kind(**{field.name: values.pop(field.name) for field in fields(kind)})
        command(**values)

    signature = inspect.Signature([one.replace(kind=one.KEYWORD_ONLY) for one in shown])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in shown}
    return run


def group(help: str, default: str) -> typer.Typer:
    """A group of commands that runs `default` when none is named."""

    class Defaulting(TyperGroup):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            is_named = args and (args[0] == "--help" or not args[0].startswith("-"))
            return super().parse_args(ctx, args if is_named else [default, *args])

    return typer.Typer(cls=Defaulting, help=f"{help} Alone, it runs `{default}`.")
