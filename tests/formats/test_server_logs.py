from datetime import UTC, datetime

import pytest

from taskrec.errors import InvalidArgumentError

MOMENT = datetime(2024, 3, 15, 14, 30, tzinfo=UTC)
COMMON = '192.0.2.1 - - [15/Mar/2024:15:30:00 +0100] "GET /a?b=1 HTTP/1.1" 200 512'
COMBINED = COMMON + ' "https://b.example/" "Mozilla/5.0 (X11) \\"Gecko\\""'
IIS = (
    "#Software: Microsoft Internet Information Services\n"
    "#Fields: date time cs-method cs-uri-stem cs-uri-query cs-username c-ip cs(User-Agent) sc-status\n"
    "2024-03-15 14:30:00 GET /a b=1 - 192.0.2.1 Mozilla/5.0+(X11) 200"
)
LAYOUTS = {
    "common": (COMMON, "a.example"),
    "combined": (COMBINED, "a.example"),
    "more fields": (COMBINED + ' "-" rt=0.003', "a.example"),
    "balanced": (COMBINED.replace("192.0.2.1", "10.0.0.1") + ' "192.0.2.1, 10.0.0.2"', "a.example"),
    "forged forward": (COMBINED + ' "198.51.100.1"', "a.example"),
    "forwarded first": (COMBINED.replace("192.0.2.1", "192.0.2.1, 10.0.0.2"), "a.example"),
    "syslog": ("Mar 15 15:30:00 web nginx[12]: " + COMBINED, "a.example"),
    "container": ("web-1  | " + COMBINED, "a.example"),
    "kubernetes": ("2024-03-15T14:30:00.1Z stdout F " + COMBINED, "a.example"),
    "iso time": (COMMON.replace("15/Mar/2024:15:30:00 +0100", "2024-03-15T14:30:00+00:00"), "a.example"),
    "virtual host": ("a.example:443 " + COMBINED, None),
    "forward proxy": (COMMON.replace("/a?", "https://a.example/a?"), None),
    "squid": ("1710513000.000    12 192.0.2.1 TCP_MISS/200 5 GET https://a.example/a?b=1 - NONE/- -", None),
    "iis": (IIS, "a.example"),
}


@pytest.mark.parametrize(("text", "site"), LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_visit(load, text, site):
    rows = load(text, site=site).select("user_id", "address", "timestamp", "url", "rejected", "filtered")
    assert rows.rows() == [(None, "192.0.2.1", MOMENT, "https://a.example/a?b=1", None, None)]


def test_a_log_with_no_host_asks_for_one(load):
    with pytest.raises(InvalidArgumentError, match="--site"):
        load(COMBINED)


def test_a_signed_in_user_replaces_the_address(load):
    rows = load(COMMON.replace("- -", "- jo doe"), site="a.example")
    assert rows.select("user_id", "address").rows() == [("jo doe", None)]


def test_each_line_gets_its_verdict(load):
    lines = {
        COMBINED.replace(" 200 ", " 304 "): None,
        COMBINED.replace("X11", "Android; CUBOT X30"): None,
        COMBINED.replace("X11", "compatible; Googlebot/2.1"): "robot",
        COMMON + ' "-" "-"': "robot",
        COMMON + ' "-" "Chef Client/10.1"': "robot",
        COMBINED.replace(" 200 ", " 404 "): "failed_request",
        COMBINED.replace(" 200 ", " 301 "): "redirect",
        COMBINED.replace("GET", "HEAD"): "not_a_get",
        COMBINED.replace("GET /a?b=1 HTTP/1.1", "\\x16\\x03"): "malformed_request",
        COMBINED[:50]: "malformed_line",
        "restarted": "malformed_line",
    }
    rows = load("\n".join(lines), site="a.example")
    assert rows["rejected"].fill_null(rows["filtered"]).to_list() == list(lines.values())


def test_squid_tunnels_are_visits_to_their_host(load):
    rows = load(
        "1710513000.250 5 192.0.2.1 TCP_TUNNEL/200 9 CONNECT a.example:443 jo HIER_DIRECT/192.0.2.9 -\n"
        "1710513001.000 5 192.0.2.1 TCP_MISS/200 9 GET http://a.example/i - HIER_DIRECT/192.0.2.9 image/png\n"
        "1710513002.000 5 192.0.2.1 TCP_DENIED/403 9 GET http://b.example/ - HIER_NONE/- text/html\n"
    )
    assert rows.select("user_id", "url").row(0) == ("jo", "https://a.example/")
    assert rows["filtered"].to_list() == [None, "not_a_page", "failed_request"]
