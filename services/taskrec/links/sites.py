"""The parts of a site's name."""

import polars as pl

LANGUAGE = (
    r"(?:[a-z]{2}[-_](?:[A-Za-z]{2}|[Hh]an[st])|ar|bg|bn|br|ca|cn|cs|da|de|el|en|es|et|fa|fi|fr|he|hi|hr|hu|id"
    r"|it|ja|jp|ko|lt|lv|ms|nb|nl|no|pl|pt|ro|ru|sk|sl|sr|sv|th|tr|uk|us|vi|zh)"
)
"""A subdomain or a path segment that chooses a language or a country."""
DOMAIN = r"[^.]+\.(?:(?:com?|org|net|gov|gouv|edu|ac|or|ne|go)\.[a-z]{2}|[^.]*[a-z][^.]*)$"


def domains(sites: pl.Expr) -> pl.Expr:
    """Each site less its subdomains: `shop.example.co.uk` gives `example.co.uk`. An address stays whole."""
    return sites.str.extract(DOMAIN, 0).fill_null(sites)


def subdomains(sites: pl.Expr) -> pl.Expr:
    """What `domains` leaves out, with its last dot: `shop.`, or nothing."""
    return sites.str.strip_suffix(domains(sites))
