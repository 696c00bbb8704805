import csv
import io
import random

import pytest

from taskrec.errors import InvalidArgumentError

CLEAN = (
    "user,timestamp,url\n"
    "007,2024-03-01T10:00:00Z,https://a.example/\n"
    "7,2024-03-01T10:01:00Z,https://b.example/x\n"
)
SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padding": CLEAN.replace(",", " ,\xa0"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("\n", '\n\n  \n,,\n"",""\n'),
    "title": "Visits by user, March\nDate,2024-04-01\n\n" + CLEAN,
    "group names": "Who,When,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.rstrip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "header words": CLEAN.replace("user,timestamp,url", "User ID ,Time (UTC),Page-URL"),
    "short rows": CLEAN.replace("url", "url,title,note", 1),
    "odd names": CLEAN.replace("url", "url,*,^a$,position,,", 1),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_reads_the_same_however_it_was_saved(load, text):
    assert load(text).drop("position").equals(load(CLEAN).drop("position"))


def test_ids_stay_text_and_positions_are_lines(load):
    rows = load("Title\n\n" + CLEAN.replace("\n7", "\n\n7"))
    assert rows.select("position", "user_id").rows() == [(4, "007"), (6, "7")]


@pytest.mark.parametrize("last", ["d,x.example", 'd",x.example', 'd,x.example"', '"d,x.example'])
@pytest.mark.parametrize("stray", ['"b,x.example', 'b,"x.example'])
def test_a_stray_quote_spoils_only_its_row(load, stray, last):
    rows = load(f"user,url\na,x.example\n{stray}\nc,x.example\n{last}\ne,x.example\n")
    assert rows["position"].to_list() == [2, 3, 4, 5, 6]
    assert rows["rejected"].gather([0, 1, 2, 4]).to_list() == [None, "stray_quote", None, None]


def test_quoted_cells_agree_with_the_csv_module_across_blocks(load, small_blocks):
    rng = random.Random(1)
    pieces = ["a", ",", '"', "\n", " ", "é"]
    rows = [
        [f"u{i}", "".join(rng.choices(pieces, k=rng.randrange(6))), f'x.example/{i},"', "", "", "", f"e{i}"]
        for i in range(150)
    ]
    text = io.StringIO()
    csv.writer(text).writerows([["user", "title", "url", "a", "b", "c", "event_id"], *rows])
    found = load(text.getvalue())
    assert found.select("user_id", "url", "event_id").rows() == [(r[0], r[2], r[6]) for r in rows]
    assert found["rejected"].count() == 0


def test_each_bad_row_has_its_reason(load):
    rows = load(
        CLEAN.encode() + b"a,yesterday,a.example\nb,,a.example/1,2\n\xe9,,a.example\n1.23457E+15,,a.example\n"
        b"user,timestamp,url\n"
    )
    assert rows.select("rejected", "filtered").rows()[2:] == [
        ("bad_timestamp", None),
        ("too_many_cells", None),
        ("wrong_encoding", None),
        ("rounded_id", None),
        (None, "repeated_header"),
    ]


def test_words_for_nothing_are_no_user(load):
    rows = load("user,session,url\nNULL,1,a.example\n\\N,2,a.example\n-,3,a.example\nNan,4,a.example\n")
    assert rows["user_id"].to_list() == [None, None, None, "Nan"]


def test_a_file_with_no_header_takes_column_numbers(load):
    text = CLEAN.partition("\n")[2]
    with pytest.raises(InvalidArgumentError, match="--column url="):
        load(text)
    rows = load(text, columns={"user": "1", "time": "2", "url": "3"})
    assert rows.drop("position").equals(load(CLEAN).drop("position"))


def test_other_encodings_take_a_flag(load):
    with pytest.raises(InvalidArgumentError, match="--encoding"):
        load(CLEAN.encode("utf-16"))
    assert load(CLEAN.encode("utf-16"), encoding="utf-16").equals(load(CLEAN))
    assert load("user,url\né,a.example".encode("cp1252"), encoding="cp1252")["user_id"][0] == "é"


def test_a_header_alone_is_no_rows(load):
    assert load("user,timestamp,url\n").is_empty()
    assert load("").is_empty()
