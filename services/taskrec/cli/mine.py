"""`taskrec mine`."""

import gc
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

import taskrec
from taskrec.errors import InvalidArgumentError


def _option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, show_default=False)


def _constraint(text: str, *names: str, metavar: str = "N") -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=False, rich_help_panel="Constraints")


def mine(
    file: Annotated[
        Path, typer.Argument(help="One sequence a line, as words or in SPMF's format; also .gz.")
    ],
    min_support: Annotated[str | None, _option("A count of sequences, or a share.", "N|P%")] = None,
    miner: Annotated[str, _option("Default auto. `taskrec plugins` lists them.", "NAME")] = "auto",
    option: Annotated[list[str] | None, _option("An option of that miner.", "NAME=VALUE")] = None,
    output: Annotated[Path | None, _option("Write here instead of to stdout.", "FILE")] = None,
    threads: Annotated[int | None, _option("Default: every core.", "N")] = None,
    max_patterns: Annotated[int | None, _option("Fail beyond this many. Default 50 million.", "N")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Give JSON instead of SPMF's format.")] = False,
    min_length: Annotated[int, _constraint("The fewest items in a pattern. Default 1.")] = 1,
    max_length: Annotated[int | None, _constraint("The most items in a pattern.")] = None,
    max_gap: Annotated[int | None, _constraint("How far apart neighbours may lie; 1 means adjacent.")] = None,
    top_k: Annotated[int | None, _constraint("Keep only the patterns with the highest support.")] = None,
    closed: Annotated[
        bool, _constraint("Drop those that a longer one of equal support holds.", "--closed")
    ] = False,
    maximal: Annotated[
        bool, _constraint("Drop those that a longer frequent one holds.", "--maximal")
    ] = False,
    must_hold: Annotated[list[str] | None, _constraint("An item in every pattern.", metavar="ITEM")] = None,
    must_not_hold: Annotated[list[str] | None, _constraint("An item in no pattern.", metavar="ITEM")] = None,
) -> None:
    """Find the frequent patterns in a file of sequences. It needs no server and no dataset.

    `--min-support` is required unless `--top-k` is given.
    """
    if min_support is None and top_k is None:
        raise InvalidArgumentError("--min-support", "is required unless --top-k is given")
    if output and output.exists() and output.samefile(file):
        raise InvalidArgumentError("--output", "is the input file")
    _load_numba()
    from taskrec.miners import MAX_PATTERNS

    patterns = taskrec.mine(
        file,
        1 if min_support is None else min_support,
        miner=miner,
        min_length=min_length,
        max_length=max_length,
        max_gap=max_gap,
        top_k=top_k,
        closed=closed,
        maximal=maximal,
        must_hold=must_hold or (),
        must_not_hold=must_not_hold or (),
        max_patterns=MAX_PATTERNS if max_patterns is None else max_patterns,
        options=_miner_options(option) if option else None,
        threads=threads,
    )
    if as_json:
        _write_json(patterns, output)
    else:
        patterns.write(output or sys.stdout.buffer)
    if output or not len(patterns):
        print(repr(patterns).strip("<>"), file=sys.stderr)


def _load_numba() -> None:
    """On a small file, imports are nearly all the wait, so this spares two of their costs.

    numba imports SciPy's linear algebra only to choose how `np.convolve` sums, and the garbage collector
    would scan the new modules again and again.
    """
    if "numba" in sys.modules or "scipy" in sys.modules:
        return
    gc.disable()
    sys.modules["scipy.linalg"] = ModuleType("scipy.linalg")
    try:
        import_module("numba.np.arraymath")
    finally:
        del sys.modules["scipy.linalg"]
        gc.freeze()
        gc.enable()


def _miner_options(given: list[str]) -> dict[str, str]:
    from taskrec.cli.values import pairs_of

    return pairs_of("--option", given)


def _write_json(patterns: "taskrec.Patterns", output: Path | None) -> None:
    from contextlib import nullcontext, redirect_stdout

    from taskrec.cli.output import print_json
    from taskrec.miners.messages import patterns_message

    with output.open("w") if output else nullcontext(sys.stdout) as target, redirect_stdout(target):
        print_json(patterns_message(patterns))
