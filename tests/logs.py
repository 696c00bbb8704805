"""Small logs for tests."""

from datetime import UTC, datetime, timedelta

START = datetime(2025, 3, 1, tzinfo=UTC)


def events_of(sessions, users=None, start=START):
    """Events for lists of URLs, an hour apart. Each session has a user of its own unless `users` says."""
    return [
        {
            "user_id": users[number] if users else f"user{number}",
            "session_id": f"s{number}",
            "timestamp": start + timedelta(hours=number, seconds=10 * position),
            "url": url,
        }
        for number, urls in enumerate(sessions)
        for position, url in enumerate(urls)
    ]


def demands_of(answer):
    return [item.demand for item in answer.demands]


def sites_of(answer):
    return [item.site for item in answer.sites]


def links_of(answer):
    return [item.url for item in answer.links]
