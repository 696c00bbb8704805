"""Checks the values that a user gives for a miner's options."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress

from taskrec.errors import InvalidArgumentError
from taskrec.plugin import Option, OptionValue

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def check_options(options: Sequence[Option], given: Mapping[str, OptionValue]) -> dict[str, OptionValue]:
    """A typed value for every option: the given one, which may be text, or else the default."""
    declared = {option.name: option for option in options}
    for name in given.keys() - declared.keys():
        known = f"the miner has {', '.join(declared)}" if declared else "the miner has none"
        raise InvalidArgumentError("options", f"unknown option {str(name)[:80]!r}; {known}")
    return {name: _checked(option, given.get(name, option.default)) for name, option in declared.items()}


def _checked(option: Option, given: OptionValue) -> OptionValue:
    field, kind = f"options.{option.name}", type(option.default)
    value = given
    if isinstance(given, str) and kind is not str:
        with suppress(KeyError, ValueError):
            value = _TRUTHS[given.strip().lower()] if kind is bool else kind(given)
    elif kind is float and type(given) is int:
        value = float(given)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise InvalidArgumentError(field, f"must be {_EXPECTED[kind]}, not {given!r:.80}")
    if not isinstance(value, str):
        if option.minimum is not None and value < option.minimum:
            raise InvalidArgumentError(field, f"must be at least {option.minimum}, not {value}")
        if option.maximum is not None and value > option.maximum:
            raise InvalidArgumentError(field, f"must be at most {option.maximum}, not {value}")
    return value
