"""Draws the synthetic log."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from taskrec.demo.world import SITES, THEMES, Theme

START = datetime(2025, 1, 6, tzinfo=UTC)
SESSIONS_PER_USER = 8


def generate_events(sessions: int = 3000, seed: int = 0) -> list[dict[str, Any]]:
    """Dicts of `user_id`, `session_id`, `timestamp` and `url`, session by session. A seed gives one log."""
    random, events = Random(seed), []
    for session in range(sessions):
        user = random.randrange(sessions // SESSIONS_PER_USER + 1)
        time = START + timedelta(minutes=15 * session)
        for url in _session(random, user):
            time += timedelta(seconds=random.randint(20, 180))
            events.append({"user_id": f"u{user}", "session_id": f"s{session}", "timestamp": time, "url": url})
    return events


def _session(random: Random, user: int) -> Iterator[str]:
    """One task or more, with steps skipped and detours taken, so that tasks have gaps to be found across."""
    theme, topic = _interest(random)
    while True:
        for demand in random.choices(theme.tasks, (2, 1)[: len(theme.tasks)])[0]:
            if random.random() < 0.9:
                yield _page(random, user, demand, topic)
            if random.random() < 0.06:
                other, other_topic = _interest(random)
                yield _page(random, user, random.choice(other.tasks[-1]), other_topic)
        draw = random.random()
        if draw > 0.3:
            return
        if draw > 0.22:
            theme, topic = _interest(random)


def _interest(random: Random) -> tuple[Theme, str]:
    theme = random.choices(THEMES, [theme.weight for theme in THEMES])[0]
    return theme, random.choice(theme.topics)


def _page(random: Random, user: int, demand: str, topic: str) -> str:
    """Half the time a user goes to their own favourite site, and otherwise to a popular one."""
    names = SITES[demand]
    popular = random.choices(names, (4, 2, 1)[: len(names)])[0]
    name = names[user % len(names)] if random.random() < 0.5 else popular
    return f"https://{name}.example/{demand}/{topic}"
