"""Ranks sites and links. A site is ranked as a place, so that it comes with the demand that it would meet."""

from taskrec.data.arrays import Ids
from taskrec.data.sessions import NONE
from taskrec.errors import InvalidArgumentError
from taskrec.links.demands import PatternSet
from taskrec.links.items import ITEM_SITE, item_id_of
from taskrec.model.encoded_session import EncodedSession
from taskrec.strategies.candidates import order_candidates
from taskrec.strategies.choosing import choose
from taskrec.strategies.demands import note_fallback, predict_demands
from taskrec.strategies.filters import allowed_by
from taskrec.strategies.item_list import ItemList
from taskrec.strategies.named_links import url_meant
from taskrec.strategies.narrowing import narrowed
from taskrec.strategies.options import MAX_K, check_choice, length_of, strategy_of
from taskrec.strategies.registry import find_strategy
from taskrec.strategies.strategy import Strategy
from taskrec.v1 import answers_pb2 as pb
from taskrec.v1.recommendation_pb2 import RankItemsResponse

_FINE = pb.FALLBACK_CAUSE_UNSPECIFIED


def rank_items(
    encoded: EncodedSession, options: pb.AnswerOptions, blocked: PatternSet | None = None
) -> RankItemsResponse:
    response, levels = RankItemsResponse(skipped=encoded.skipped), list(options.levels)
    check_choice("exclude", options.exclude)
    for level in levels:
        check_choice("levels", level or NONE)
    if options.offset and not 0 < options.offset <= MAX_K - length_of(options.k):
        raise InvalidArgumentError("offset", f"cannot be negative, and with k may be at most {MAX_K:,}")
    if (wanted := options.filter).max_links_per_site < 0:
        raise InvalidArgumentError("filter.max_links_per_site", "cannot be negative")
    if options.goal and strategy_of(options.strategy) != pb.STRATEGY_RANKED:
        raise InvalidArgumentError("goal", "works only with the strategy `ranked`")
    strategy, allowed = find_strategy(options.strategy), allowed_by(encoded, wanted, blocked)
    if pb.LEVEL_DEMAND in levels:
        popular = pb.AnswerOptions(k=options.k, strategy=pb.STRATEGY_POPULAR, filter=options.filter)
        response.demands.extend(predict_demands(encoded, popular).demands)
    of_sites = of_links = _FINE
    if pb.LEVEL_SITE in levels or not levels:
        of_sites = _write_sites(ItemList(encoded, options, allowed, "places"), strategy, response)
    if pb.LEVEL_LINK in levels or not levels:
        links = ItemList(encoded, options, narrowed(encoded, allowed, wanted), "links")
        write = _write_candidates if options.HasField("candidates") else _write_links
        of_links = write(links, strategy, response)
    # An answer that has links needs no other site: a dataset may have only the one.
    if of_sites and (response.sites or not response.links):
        note_fallback(response.fallback, of_sites, "sites")
    if of_links:
        note_fallback(response.fallback, of_links, "links")
    return response


def _write_sites(
    items: ItemList, strategy: Strategy, response: RankItemsResponse
) -> pb.FallbackCause.ValueType:
    chosen, first = choose(items, strategy), items.options.offset
    ids, scores = chosen.ids[first:], chosen.scores[first:].tolist()
    (texts, demands), names, add = items.describe(ids), items.model.demands, response.sites.add
    for site, score, demand in zip(texts, scores, demands, strict=True):
        scored = add()  # Setting fields is faster than passing them to `add`.
        scored.site, scored.score, scored.demand = site, score, names[demand]
    if items.options.explain:
        strategy.explain_items(items, response.sites, ids)
    if ITEM_SITE in texts:
        del response.sites[texts.index(ITEM_SITE)]
    return _fallback(items, strategy, chosen.scores.tolist() if first else scores)


def _write_links(
    items: ItemList, strategy: Strategy, response: RankItemsResponse
) -> pb.FallbackCause.ValueType:
    chosen, first = choose(items, strategy), items.options.offset
    scores = chosen.scores.tolist()
    _add_links(items, strategy, response, chosen.ids[first:], scores[first:])
    return _fallback(items, strategy, scores)


def _write_candidates(
    items: ItemList, strategy: Strategy, response: RankItemsResponse
) -> pb.FallbackCause.ValueType:
    (ids, scores), texts, rest = order_candidates(items, strategy)
    first = items.options.offset
    _add_links(items, strategy, response, ids[first:], scores[first:].tolist())
    for at, text in enumerate(texts[first:]):
        if "/" in text and url_meant(text) == text:
            response.links[at].url = text
    for text in rest[max(first - len(ids), 0) :]:
        if url_meant(text) == text:
            response.links.add(url=text)
        else:
            response.links.add().item.item_id = text
    return _fallback(items, strategy, scores.tolist() + [0] * len(rest))


def _add_links(
    items: ItemList, strategy: Strategy, response: RankItemsResponse, ids: Ids, scores: list[float]
) -> None:
    (texts, demands), names, add = items.describe(ids), items.model.demands, response.links.add
    messages = items.encoded.listings.messages_of(ids) if items.encoded.listings else [b""] * len(ids)
    for url, score, demand, message in zip(texts, scores, demands, messages, strict=True):
        link, item_id = add(), item_id_of(url) if ITEM_SITE in url else None
        link.url, link.score, link.demand = (
            "" if item_id else url,
            score,
            "" if demand == NONE else names[demand],
        )
        if message:
            link.item.MergeFromString(message)
        elif item_id:
            link.item.item_id = item_id
    if items.options.explain:
        strategy.explain_items(items, response.links, ids)


def _fallback(items: ItemList, strategy: Strategy, scores: list[float]) -> pb.FallbackCause.ValueType:
    if not scores:
        return pb.FALLBACK_CAUSE_NO_CANDIDATES
    return pb.FALLBACK_CAUSE_NO_EVIDENCE if strategy.lacks_evidence(items.encoded, scores) else _FINE
