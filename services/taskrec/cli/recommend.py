"""`taskrec recommend` and `taskrec open-tasks`."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any, Literal

import typer

from taskrec.cli.groups import with_groups
from taskrec.cli.output import arrows, heading, note, say, table, word
from taskrec.cli.target import Target
from taskrec.cli.values import EncodingOption, VersionOption, whole
from taskrec.errors import InvalidArgumentError
from taskrec.v1 import answers_pb2
from taskrec.v1 import gateway_pb2 as pb


class Level(StrEnum):
    DEMAND = "demand"
    SITE = "site"
    LINK = "link"


@dataclass(frozen=True)
class Visitor:
    urls: Annotated[
        list[str] | None, typer.Argument(metavar="URL", help="The session so far, oldest first.")
    ] = None
    user: Annotated[
        str, typer.Option(metavar="ID", show_default=False, help="Personalise for this user.")
    ] = ""
    session: Annotated[
        str,
        typer.Option(metavar="ID", show_default=False, help="A stored session, which comes before the URLs."),
    ] = ""
    k: Annotated[int, typer.Option("-k", min=1, max=1000, metavar="N", help="How many in each list.")] = 10

    def fields(self) -> dict[str, Any]:
        return {"urls": self.urls, "user_id": self.user, "session_id": self.session, "k": self.k}


def _filter(metavar: str, help: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Filters", **limits)


@dataclass(frozen=True)
class Filters:
    only_demand: Annotated[list[str] | None, _filter("NAME", "Keep to these demands.")] = None
    without_demand: Annotated[list[str] | None, _filter("NAME", "Leave out these demands.")] = None
    only_site: Annotated[list[str] | None, _filter("HOST", "Keep to these sites and their subdomains.")] = (
        None
    )
    without_site: Annotated[list[str] | None, _filter("HOST", "Leave out these sites.")] = None
    only_prefix: Annotated[list[str] | None, _filter("PREFIX", "Keep to links that start so.")] = None
    without_prefix: Annotated[list[str] | None, _filter("PREFIX", "Leave out links that start so.")] = None
    max_links_per_site: Annotated[int | None, _filter("N", "The most links from one site.", parser=whole)] = (
        None
    )

    def message(self) -> answers_pb2.Filter:
        return answers_pb2.Filter(
            only_demands=self.only_demand,
            without_demands=self.without_demand,
            only_sites=self.only_site,
            without_sites=self.without_site,
            only_prefixes=self.only_prefix,
            without_prefixes=self.without_prefix,
            max_links_per_site=self.max_links_per_site or 0,
        )


@with_groups
def recommend(
    target: Target,
    filters: Filters,
    visitor: Visitor,
    action: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Each event's action, once for each URL or with no URLs."),
    ] = None,
    strategy: Annotated[
        Literal["ranked", "tasks", "contexts", "markov", "popular"],
        typer.Option(metavar="NAME", help="How to rank: ranked, tasks, contexts, markov or popular."),
    ] = "ranked",
    exclude: Annotated[
        Literal["current", "visited", "nothing"],
        typer.Option(metavar="WHICH", help="The session's items to leave out: current, visited or nothing."),
    ] = "current",
    level: Annotated[
        list[Level] | None,
        typer.Option(metavar="NAME", help="A list to fill: demand, site or link. Default: all."),
    ] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Give each item's reasons.")] = False,
    version: VersionOption = 0,
    requests: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="Answer each line, of URLs or of JSON with a request's fields, with a line of JSON. "
            "The other options are the defaults.",
        ),
    ] = None,
    encoding: EncodingOption = None,
) -> None:
    """Tell which demands, sites and links a visitor will want next."""
    request = pb.RecommendRequest(
        **visitor.fields(),
        actions=action,
        strategy=answers_pb2.Strategy.Value(f"STRATEGY_{strategy.upper()}"),
        exclude=answers_pb2.Exclude.Value(f"EXCLUDE_{exclude.upper()}"),
        levels=[answers_pb2.Level.Value(f"LEVEL_{one.name}") for one in level or ()],
        filter=filters.message(),
        explain=explain,
    )
    if requests:
        from taskrec.cli.scoring import score_file

        if visitor.urls or action:
            raise InvalidArgumentError("--from", "gives the sessions, so it cannot go with URLs or --action")
        score_file(target, requests, encoding, request, version)
        return
    request.dataset, request.version = target.dataset, version
    with target.open() as services:
        answer = services.gateway.recommend(request)
    if not target.json:
        say(f"Version {answer.version}, strategy {word(answer, 'strategy')}", "dim")
    target.show(answer, lambda _: show_answer(answer, level or Level))


def show_answer(answer: pb.RecommendResponse, levels: Iterable[Level] = Level) -> None:
    for level in dict.fromkeys(levels):
        heading(f"{level.title()}s")
        columns = ["score", "demand", *{Level.DEMAND: [], Level.SITE: ["site"], Level.LINK: ["url"]}[level]]
        items = getattr(answer, f"{level}s")
        table(
            [*columns, ""],
            ([*(getattr(item, name) for name in columns), _why(item.reasons)] for item in items),
        )
    if answer.fallback.message:
        note(answer.fallback.message)


def _why(reasons: answers_pb2.Reasons) -> str:
    parts = [f"task {arrows(task.demands)} ({task.support:,})" for task in reasons.tasks]
    parts += [
        f"context {', '.join(reasons.context.actions[:3])}" if reasons.HasField("context") else "",
        f"after {reasons.led_by}" if reasons.led_by else "",
        "own history" if reasons.own_history else "",
        "popular" if reasons.popular else "",
    ]
    return "; ".join(filter(None, parts))


@with_groups
def open_tasks(target: Target, visitor: Visitor, version: VersionOption = 0) -> None:
    """List the tasks that a session is part-way through, with a site for each remaining step."""
    request = pb.ListOpenTasksRequest(dataset=target.dataset, version=version, **visitor.fields())
    with target.open() as services:
        target.show(services.gateway.list_open_tasks(request), show_open_tasks)


def show_open_tasks(response: pb.ListOpenTasksResponse) -> None:
    def step(site: answers_pb2.ScoredSite) -> str:
        return f"{site.demand} ({site.site})" if site.site else site.demand

    rows = ((one.task.support, arrows(one.done), arrows(map(step, one.remaining))) for one in response.tasks)
    table(("support", "done", "to come"), rows)
