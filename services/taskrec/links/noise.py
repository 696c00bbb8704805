"""Recognises the requests that no person opens, from the URL alone."""

from functools import cache

import polars as pl

from taskrec.links.lists import read_lists
from taskrec.links.patterns import PatternMap
from taskrec.links.sites import subdomains

_FILE = (
    r"(?i)^[^?]*\.(?:css|m?js|map|json|xml|rss|atom|png|jpe?g|gif|webp|avif|svg|ico|bmp|cur|woff2?|ttf|otf"
    r"|eot|swf|wasm|webmanifest|m3u8|m4s|mpd|ts|vtt|crl|crt|cab)(?:[?;]|$)"
)
_ENDPOINT = (
    r"^/(?:robots\.txt|ads\.txt|\.well-known/|cdn-cgi/|_next/|wp-json/|wp-cron\.php|xmlrpc\.php|socket\.io/)"
    r"|^[^?]*/(?:admin-ajax\.php|generate_204|gen_204|healthz|rss2?/?|atom/?)(?:\?|$)"
    r"|[?&](?:feed|flav|format|output|alt|type)=(?:rss|atom)[0-9.]*(?:&|$)"
)
# An article or a repository may be named like a file.
_PAGE_ABOUT_A_FILE = r"^[^?]*/(?:wiki|blob|tree|blame|package|tags?|tagged|topics?)/|/File:"
_CODE_SITES = ["github.com", "gitlab.com", "bitbucket.org", "codeberg.org"]

_MACHINE_SUBDOMAIN = (
    r"(?:^|[.-])(?:ads?|adsrv|adtech|adx|banners?|pixels?|beacons?|trk|tracker|telemetry|s?metrics|collector"
    r"|rtb|sync|static|assets?|imgs?|thumbs?|thumbnails?|avatars?|css|js|fonts|widgets?|apis?|ocsp|crl|logger"
    r"|safebrowsing|autoupdate|autodiscover|wpad|probes?|pings?)[0-9]*[.-]"
    r"|^(?:i|s|t|c|p|im|st|media|images?|pics?|photos?|cache|stats?|logs?|clients?|tiles?)-?[0-9]+\."
    r"|^[0-9]\.[a-z]+\."
)
_MACHINE_HOST = r"cdn[0-9]*[.-]|(?:^|\.)cdn|[a-z-]static[0-9]*\.[a-z]+$|(?:^|[.-]|smart)ads(?:erv|ystem)"


def noise_of(links: pl.DataFrame) -> pl.Series:
    """`tracker`, `asset` or null for each row of `site` and `target` (the path with the query)."""
    site, target = pl.col("site"), pl.col("target")
    listed = pl.lit(_listed_hosts().get_all(links["site"]))
    by_name = site.str.contains(_MACHINE_HOST) | subdomains(site).str.contains(_MACHINE_SUBDOMAIN)
    is_tracker = (listed == "trackers").fill_null(by_name)
    is_file = target.str.contains(_FILE) & ~target.str.contains(_PAGE_ABOUT_A_FILE) & ~site.is_in(_CODE_SITES)
    is_asset = is_file | target.str.contains(_ENDPOINT)
    noise = pl.when(is_tracker).then(pl.lit("tracker")).when(is_asset).then(pl.lit("asset"))
    return links.select(noise=noise).to_series()


@cache
def _listed_hosts() -> PatternMap:
    lists = read_lists("taskrec.links", "hosts.toml")
    return PatternMap({host: kind for kind in ("trackers", "not_trackers") for host in lists[kind]})
