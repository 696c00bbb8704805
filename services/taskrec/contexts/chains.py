"""The kernels of the variable-order models, which count and predict through the same keys.

A *chain* is the hashes of a history's last 0, 1, 2... symbols. One sorted table holds the models of all
chains: a *code* is a hash whose low bits name what came next, and its *share* is the probability that
this order gives to it. What an order leaves over goes to the next lower one (Witten-Bell smoothing).
"""

import numba
import numpy as np

from taskrec.arrays import Floats, Hashes, Ids, Longs

Table = tuple[Hashes, Floats, Ids]
"""Codes, their shares, and where the codes of each value of the top bits start."""

SYMBOL_BITS = 12
SYMBOLS = np.uint64((1 << SYMBOL_BITS) - 1)
WINDOW = 50
ACTION_ORDER, SWITCH_ORDER, CONTEXT_ORDER = 5, 5, 4
CODES_PER_STEP = ACTION_ORDER + SWITCH_ORDER + CONTEXT_ORDER + 3
ACTIONS, SWITCHES, START = -1, -2, -3
"""The seeds of two chains, and the symbol before a session. A context's chain has its id for a seed."""
EXPERTS = 4
DECAY = 0.8

kernel = numba.njit(nogil=True, cache=True)


@kernel
def _extend(key: np.uint64, symbol: int) -> np.uint64:
    mixed = (key ^ np.uint64(symbol + 8)) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)) & ~SYMBOLS


@kernel
def _recall(items: Ids, start: int, end: int, actions: int, history: Ids) -> int:
    """Writes the last known actions before `end` into `history`, latest first, and gives their number."""
    length = 0
    while end > start and length < len(history):
        end -= 1
        if 0 <= items[end] < actions:
            history[length] = items[end]
            length += 1
    return length


@kernel
def _chain(history: Ids, contexts: Ids, seed: int, keys: Hashes) -> int:
    """Writes a chain into `keys`, and gives its length.

    `ACTIONS` reads every action. `SWITCHES` reads the last action, then the contexts of those before.
    A context reads only its own actions, so it resumes where the visitor left it.
    """
    order = ACTION_ORDER if seed == ACTIONS else SWITCH_ORDER if seed == SWITCHES else CONTEXT_ORDER
    current = len(history) > 0 and contexts[history[0]] == seed
    keys[0] = _extend(_extend(np.uint64(0), seed), np.int64(current))
    length = 1
    for age in range(len(history)):
        action = np.int64(history[age])
        if seed < 0 or contexts[action] == seed:
            keys[length] = _extend(keys[length - 1], contexts[action] if seed == SWITCHES and age else action)
            length += 1
            if length > order:
                return length
    keys[length] = _extend(keys[length - 1], START)
    return length + 1


@kernel
def code_steps(offsets: Longs, items: Ids, weights: Longs, contexts: Ids) -> tuple[Hashes, Longs]:
    """The codes of every item after its history, with their weights. Each is at most [items * 17]."""
    codes = np.empty(len(items) * CODES_PER_STEP, np.uint64)
    counts = np.empty(len(codes), np.int64)
    window = np.empty(WINDOW, np.int32)
    used = 0
    for row in range(len(weights)):
        for end in range(offsets[row], offsets[row + 1]):
            history = window[: _recall(items, offsets[row], end, len(contexts), window)]
            context = np.int64(contexts[items[end]])
            for seed in (ACTIONS, SWITCHES, context):
                for _ in range(_chain(history, contexts, seed, codes[used:])):
                    codes[used] |= np.uint64(context if seed == SWITCHES else items[end])
                    counts[used] = weights[row]
                    used += 1
    return codes[:used], counts[:used]


@kernel
def _spread(table: Table, keys: Hashes, mass: float, out: Floats) -> float:
    """Shares `mass` out by a chain's orders from the highest down, and gives what is left."""
    codes, shares, buckets = table
    for order in range(len(keys) - 1, -1, -1):
        bucket = ((keys[order] >> np.uint64(32)) * np.uint64(len(buckets) - 1)) >> np.uint64(32)
        given = 0.0
        for entry in range(buckets[bucket], buckets[bucket + np.uint64(1)]):
            symbol = codes[entry] ^ keys[order]
            if symbol < np.uint64(len(out)):
                out[symbol] += mass * shares[entry]
                given += shares[entry]
        mass *= max(1 - given, 0.0)
    return mass


@kernel
def _repeat(history: Ids, recent: float, matched: float, out: Floats) -> None:
    """Shares `recent` among the session's own actions, and `matched` among what followed its ending before."""
    for final in (False, True):
        if not final:
            recent_total = matched_total = 0.0
        decayed = 1.0
        for age in range(len(history)):
            same = 0
            while same < min(age, 3) + 0 * age and age + 1 + same < len(history):
                if history[same] != history[age + 1 + same]:
                    break
                same += 1
            match = decayed**0.3 * 4.0**same
            if final:
                out[history[age]] += recent * decayed / recent_total + matched * match / matched_total
            else:
                recent_total += decayed
                matched_total += match
            decayed *= DECAY


@kernel
def predict(table: Table, contexts: Ids, trust: Floats, items: Ids, starts: Longs, ends: Longs) -> Floats:
    """The mixture of the experts after each `items[start:end]`. trust: [EXPERTS]; result: [rows, actions]."""
    actions = len(contexts)
    out = np.zeros((len(starts), actions), np.float32)
    window = np.empty(WINDOW, np.int32)
    keys = np.empty(CODES_PER_STEP, np.uint64)
    switches = np.empty(actions, np.float32)
    for row in range(len(starts) if actions else 0):
        history = window[: _recall(items, starts[row], ends[row], actions, window)]
        _spread(table, keys[: _chain(history, contexts, np.int64(ACTIONS), keys)], trust[0] * 1.0, out[row])
        switches[:] = 0
        _spread(table, keys[: _chain(history, contexts, np.int64(SWITCHES), keys)], trust[1] * 1.0, switches)
        for context in range(actions):
            if switches[context] > 0:
                length = _chain(history, contexts, context, keys)
                _spread(table, keys[:length], switches[context] * 1.0, out[row])
        _repeat(history, trust[2] * 1.0, trust[3] * 1.0, out[row])
        total = 0.0
        for action in range(actions):
            out[row, action] += 1e-9
            total += out[row, action]
        for action in range(actions):
            out[row, action] /= total
    return out


@kernel
def predict_published(
    transitions: tuple[Longs, Ids, Longs], contexts: Ids, items: Ids, starts: Longs, ends: Longs
) -> Floats:
    """The last known action's successors within its context. transitions: CSR; result: [rows, actions]."""
    offsets, successors, counts = transitions
    out = np.zeros((len(starts), len(contexts)), np.float32)
    last = np.empty(1, np.int32)
    for row in range(len(starts)):
        if _recall(items, starts[row], ends[row], len(contexts), last):
            entries, total = range(offsets[last[0]], offsets[last[0] + 1]), 0
            for entry in entries:
                total += counts[entry] * (contexts[successors[entry]] == contexts[last[0]])
            for entry in entries:
                if contexts[successors[entry]] == contexts[last[0]]:
                    out[row, successors[entry]] = counts[entry] / total
    return out
