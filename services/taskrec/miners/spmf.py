"""Writes patterns in SPMF's format: `1 2 -1 3 -1 #SUP: 7`."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from taskrec.data.arrays import Ids, Longs, offsets_of
from taskrec.errors import InvalidArgumentError
from taskrec.miners.tokens import Bytes
from taskrec.plugin import SAME_STEP, PatternBatch

CHUNK_ITEMS = 1 << 16
"""Patterns are formatted about this many items at a time, so that the text is still in cache when written."""
_THREADED_ITEMS = 8 * CHUNK_ITEMS
_BLOCK = 16
_ITEMS_PER_NAME = 16
_STEP_END = len("-1 ")
_SUPPORT_BYTES = len("-1 #SUP: 9223372036854775807\n")


def format_patterns(
    parts: Sequence[PatternBatch], names: Sequence[Hashable], threads: int
) -> Iterator[memoryview]:
    """The text, in chunks. Other threads format the next ones while the caller writes."""
    words, starts = _spell(parts, names)
    widths = np.diff(starts)

    def chunk(patterns: PatternBatch, first: int, end: int) -> memoryview:
        offsets = patterns.offsets[first : end + 1]
        items = patterns.items[offsets[0] : offsets[-1]]
        # One long name must not swell every chunk.
        size = len(items) * widest if widest <= 2 * _BLOCK else widths[items & ~SAME_STEP].sum()
        text = np.empty(size + (end - first) * _SUPPORT_BYTES + _BLOCK, np.uint8)
        return text[
            : _format(offsets, patterns.items, patterns.supports[first:end], words, starts, text)
        ].data

    def chunks() -> Iterator[memoryview]:
        ahead: deque[Future[memoryview]] = deque()
        with ThreadPoolExecutor(min(threads - 1, 4)) as pool:
            for piece in pieces:
                ahead.append(pool.submit(chunk, *piece))
                if len(ahead) > 4:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    widest, pieces = int(widths.max()), [(part, *rows) for part in parts for rows in _cuts(part)]
    is_large = sum(len(part.items) for part in parts) > _THREADED_ITEMS
    return chunks() if threads > 1 and is_large else starmap(chunk, pieces)


def _cuts(patterns: PatternBatch) -> Iterator[tuple[int, int]]:
    firsts = np.searchsorted(patterns.offsets, np.arange(0, len(patterns.items), CHUNK_ITEMS))
    return pairwise([*firsts.tolist(), len(patterns)])


def _spell(parts: Sequence[PatternBatch], names: Sequence[Hashable]) -> tuple[Bytes, Longs]:
    """Each name and then `#SUP:`, between `-1 ` and a space, end to end; and where each of those starts.

    A name that is in no pattern may be left out: spelling them all can cost more than the rest.
    """
    is_spelled = np.ones(len(names) + 1, np.bool_)
    has_few = _ITEMS_PER_NAME * len(names) <= sum(len(part.items) for part in parts)
    if not (has_few and _are_words(texts := list(map(str, names)))):
        is_spelled[:-1] = False
        for part in parts:
            is_spelled[part.items & ~SAME_STEP] = True
        texts = [str(names[item]) for item in np.flatnonzero(is_spelled[:-1]).tolist()]
        for text in () if _are_words(texts) else texts:
            if not text or min(text) <= " ":
                problem = f"SPMF's format cannot hold the item {text!r:.80}; use to_polars() or JSON"
                raise InvalidArgumentError("items", problem)
    marked = np.frombuffer(
        ("-1 " + " \0-1 ".join([*texts, "#SUP: \0"])).encode(errors="backslashreplace"), np.uint8
    )
    widths = np.zeros(len(is_spelled), np.int64)
    widths[is_spelled] = np.diff(np.flatnonzero(marked == 0), prepend=-1) - 1
    return np.append(marked[marked != 0], np.zeros(_BLOCK, np.uint8)), offsets_of(widths)


def _are_words(texts: list[str]) -> bool:
    joined = "".join(texts)
    return "" not in texts and " " not in joined and joined.isprintable()


def _block_copy(_: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """`target[to:to + 16] = source[start:start + 16]`, as one load and one store."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        block = ir.VectorType(ir.IntType(8), _BLOCK).as_pointer()
        into, origin = (
            builder.gep(
                context.make_array(signature.args[n])(context, builder, values[n]).data, [values[n + 1]]
            )
            for n in (0, 2)
        )
        builder.store(builder.load(builder.bitcast(origin, block), align=1), builder.bitcast(into, block), 1)

    return types.void(target, types.int64, source, types.int64), build


_copy_block: Any = intrinsic(_block_copy)


@njit(nogil=True, cache=True)
def _format(offsets: Longs, items: Ids, supports: Longs, words: Bytes, starts: Longs, text: Bytes) -> int:
    """Fills `text` and returns its length. Words are copied in whole blocks, so both arrays have slack."""
    size = 0
    label = starts[-2]
    for row in range(len(supports)):
        joins = SAME_STEP
        for item in items[offsets[row] : offsets[row + 1]]:
            word = np.uint32(item & ~SAME_STEP)
            start, end = starts[word] + _STEP_END * ((item | joins) >= SAME_STEP), starts[word + np.uint32(1)]
            joins = 0
            _copy_block(text, size, words, start)
            done = _BLOCK
            while done < end - start:
                _copy_block(text, size + done, words, start + done)
                done += _BLOCK
            size += end - start
        _copy_block(text, size, words, label)
        size += len("-1 #SUP: ") + 1
        rest, ten = np.uint64(supports[row]), np.uint64(10)
        higher = rest // ten
        while higher:
            size, higher = size + 1, higher // ten
        text[np.uint64(size)] = ord("\n")
        digit = size
        while rest:
            digit -= 1
            text[np.uint64(digit)] = np.uint64(ord("0")) + rest % ten
            rest //= ten
        size += 1
    return size
