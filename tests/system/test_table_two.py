"""The worked example of Zhang et al., through the SDK."""

import pytest

from tests.logs import events_of

DEMANDS = [
    ["videos", "e-commerce", "music", "news", "news"],
    ["games", "videos", "e-commerce", "sports", "games", "videos"],
    ["social", "videos", "e-commerce", "music", "social", "blogs"],
]
SITES = [[f"s{row}-{step}.example" for step in range(len(steps))] for row, steps in enumerate(DEMANDS)]


@pytest.mark.parametrize("miner", ["spam", "prefixspan"])
def test_either_miner_gives_the_tasks_and_scores(client, miner):
    client.set_directory(dict(zip(sum(SITES, []), sum(DEMANDS, []), strict=True)))  # noqa: RUF017
    client.ingest(events_of(SITES))
    client.train(miner=miner, min_support=2).wait()

    assert {tuple(task.demands): task.support for task in client.tasks()} == {
        ("videos", "e-commerce"): 3,
        ("videos", "music"): 2,
        ("e-commerce", "music"): 2,
        ("videos", "e-commerce", "music"): 2,
    }
    rows = client.demand_pairs().rows
    pairs = {
        (row.name, later.name): value for row in rows for later, value in zip(rows, row.values, strict=True)
    }
    assert {pair: value * 32 for pair, value in pairs.items() if value} == {
        ("videos", "e-commerce"): 12,
        ("videos", "music"): 10,
        ("e-commerce", "music"): 10,
    }
    answer = client.recommend(urls=SITES[0][:2], strategy="tasks", k=2)
    assert [(item.demand, item.score) for item in answer.demands] == [("music", 0.625), ("e-commerce", 0.375)]
    assert client.settings().miner == miner
