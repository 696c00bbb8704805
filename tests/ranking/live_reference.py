"""The live features in plain Python, for so few events that no bound is reached."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from taskrec.data.hashing import mix
from taskrec.model.ranking.live_counts import HALF_LIVES, REPEAT_TICKS
from taskrec.model.ranking.sources.live import HOP_MOVES, HOPS, OLDEST


class Visit(NamedTuple):
    item: int
    visitor: int
    session: tuple
    tick: int
    is_repeat: bool


def visits_of(events, by_steps):
    visits, clock = [], 0
    for item, visitor, session in zip(
        (events.places if by_steps else events.links).tolist(), events.visitors, events.sessions, strict=True
    ):
        if by_steps and [one.item for one in visits if one.session == (visitor, session)][-1:] == [item]:
            continue
        is_repeat = any(
            (one.item, one.visitor) == (item, visitor) and clock - one.tick < REPEAT_TICKS for one in visits
        )
        clock += not is_repeat
        visits.append(Visit(item, visitor, (visitor, session), clock, is_repeat))
    return visits


def taste_of(vectors, items):
    known = [vectors[item] for item in items if item in vectors]
    return sum(known, np.zeros(16)) / max(len(known), 1) ** 0.5


def vectors_of(visits):
    """AdaGrad on a softmax over each first visit's item and its rivals."""
    vectors, squares = {}, Counter()

    def step(item, gradient):
        squares[item] += gradient @ gradient
        vectors[item] = vectors[item] + 0.6 * gradient / (0.1 + squares[item]) ** 0.5

    for at, one in enumerate(visits):
        seeds = 16 * (len(vectors) + 1) + np.arange(16, dtype=np.uint64)
        vectors.setdefault(one.item, 0.08 * (np.array([mix(seed) for seed in seeds]) / 2**64 - 0.5))
        earlier = [other.item for other in visits[:at][::-1] if other.visitor == one.visitor]
        if not earlier or one.item in earlier:
            continue
        drawn = [visits[at - 1 - mix(np.uint64(7 * (at + 1) + draw)) % at].item for draw in range(1, 7)]
        choices = [one.item, *(item for item in drawn if item not in earlier[:16])]
        taste, pull = taste_of(vectors, earlier[:16]), 0
        likings = np.exp([taste @ vectors[item] for item in choices])
        for item, surprise in zip(choices, np.eye(len(choices))[0] - likings / likings.sum(), strict=True):
            pull += surprise * vectors[item]
            step(item, surprise * taste)
        for item in earlier[:16]:
            step(item, pull / len(earlier[:16]) ** 0.5)
    return vectors


def add_live(reference, events, history):
    visits, value = visits_of(events, reference.hierarchy.by_steps), reference.value
    clock, recency = visits[-1].tick, value["session_recency"]

    def around(at, key, step, reach):
        """The items before or after a visit, nearest first, in its session or of its visitor."""
        others = visits[at + 1 :] if step > 0 else visits[:at][::-1]
        return [one.item for one in others if getattr(one, key) == getattr(visits[at], key)][:reach]

    def moves_from(item):
        """The latest first. A visitor's repeated move counts once."""
        firsts = {}
        for at, one in enumerate(visits):
            if around(at, "session", -1, 1) == [item]:
                firsts.setdefault((one.visitor, one.item), at)
        return sorted(firsts.values(), reverse=True)

    def visits_to(item):
        return [at for at, one in enumerate(visits) if one.item == item and not one.is_repeat]

    def count(name, items, weight, *, fading=True):
        for distance, item in enumerate(items, 1):
            value[f"live_{name}"][item] += weight / (distance if fading else 1)

    def by_readers(name, item, weight):
        for at in visits_to(item):
            others = around(at, "visitor", 1, 6) + around(at, "visitor", -1, 3)
            count(name, [other for other in others if other != item], weight, fading=False)

    everybody, inner = defaultdict(Counter), defaultdict(Counter)
    for half_life in HALF_LIVES:
        latest = {}
        for at, one in enumerate(visits):
            weight = 2 ** (one.tick / half_life)
            gain, latest[one.visitor, one.item] = weight - latest.get((one.visitor, one.item), 0), weight
            everybody[half_life][one.item] += gain
            inner[half_life][one.item] += gain * bool(around(at, "session", -1, 1))

    def inner_share(item):
        return inner[3000][item] / (1 + inner[3000].total())

    last = reference.latest_first[0] if reference.latest_first else None
    moves = moves_from(last)
    for rank, at in enumerate(moves):
        weight, item = 200 / (200 + rank), visits[at].item
        alike = 0.1 + sum(recency[other] for other in around(at, "session", -1, 4)[1:] if other != last)
        count("next", [item], weight)
        count("fresh_next", [item], 2 ** ((visits[at].tick - clock) / 4000))
        count("alike_next", [item], 10 * alike**2 * weight)
        count("later", around(at, "session", 1, 3), weight)
    for at in moves[:HOPS]:
        starts = [("onward", visits[at].item, 0.002 / (inner_share(visits[at].item) + 0.002))]
        starts += [("siblings", earlier, 1) for earlier in around(at, "session", -1, 2)[1:]]
        for name, start, weight in starts:
            for other in moves_from(start)[:HOP_MOVES]:
                count(name, [visits[other].item, *around(other, "session", 1, 2)], weight)
    reference.share("live_support", len(moves))
    reference.share("live_fresh_support", value["live_fresh_next"].total())
    reference.share("live_support_age", clock - visits[moves[-1]].tick if moves else 0)
    for at in visits_to(last):
        count("earlier", around(at, "session", -1, 3), 1)
    by_readers("session_readers", last, 1)
    for rank, item in enumerate(reference.latest_first[1:5]):
        for name in ("near_others", "near_previous")[: 1 if rank else 2]:
            for at in moves_from(item):
                count(name, [visits[at].item, *around(at, "session", 1, 2)], recency[item])
            for at in visits_to(item):
                count(name, around(at, "session", -1, 3), recency[item])
    for rank, item in enumerate([item for item in history[::-1] if item >= 0][:15]):
        by_readers("history_readers", item, 0.95**rank)
    for name in [name for name in value if name.startswith("live_") and isinstance(value[name], Counter)]:
        reference.divide(name, 1 + value[name].total())

    for half_life in HALF_LIVES:
        for name, counts in ("all_share", everybody), ("share", inner if reference.events else everybody):
            value[f"live_{name}_{half_life}"] = Counter(counts[half_life])
            reference.divide(f"live_{name}_{half_life}", 1 + counts[half_life].total())
    for item in reference.everything:
        own, shares = (
            [one for one in visits if one.item == item],
            [value[f"live_all_share_{h}"][item] for h in HALF_LIVES],
        )
        for half_life, shorter, longer in zip(HALF_LIVES, shares, shares[1:], strict=False):
            value[f"live_rise_{half_life}"][item] = shorter / (longer + 1e-9)
        value["live_inner_share"][item] = inner[15_000][item] / everybody[15_000][item] if own else 0
        value["live_age"][item], value["live_silence"][item] = (
            clock - own[at].tick if own else OLDEST for at in (0, -1)
        )
        value["live_visitors"][item] = len({one.visitor for one in own})
        for name, signal in ("next", "next"), ("others", "near_others"), ("readers", "history_readers"):
            value[f"live_{name}_lift"][item] = value[f"live_{signal}"][item] / (shares[2] + 1e-5)
    vectors = vectors_of(visits)
    tastes = {"session": taste_of(vectors, reference.items), "history": taste_of(vectors, history[-48:])}
    for item in reference.everything:
        likings = {name: np.exp(taste @ vectors.get(item, 0 * taste)) for name, taste in tastes.items()}
        for name, liking in likings.items():
            value[f"live_{name}_liking"][item] = liking
        both = (likings["session"] * likings["history"]) ** 0.5**0.5
        value["live_liked"][item] = value["live_share_3000"][item] * both
    reference.divide("live_liked", value["live_liked"].total())
    is_seen = any(one.item == last for one in visits)
    reference.share("live_last_age", value["live_age"][last] if is_seen else 0)
    reference.share("live_last_share", value["live_all_share_3000"][last])
    reference.share("live_news", 0)
