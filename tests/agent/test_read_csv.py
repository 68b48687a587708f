"""The xlsx skill's CSV reader."""

import runpy
from pathlib import Path

import pytest

import agent

SCRIPT = runpy.run_path(str(next(Path(agent.__file__).parent.rglob("read_csv.py"))))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return SCRIPT["read_csv"](str(path), **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "Item,Cost\na,1212.5\nb,-7\n",
        '\ufeffItem, Cost\r\na, "$1,212.50"\r\n\r\nb, (7)\r\n,\r\n',
        "sep=;\nItem;Cost\na;1.212,50 €\nb;-7\nTotal;1.205,50\n",
        "Costs, in euros;\nItem;Cost\na;1 212,5\nb;−7\n",
        "Item\tCost\ra\t1212,5\rb\t-7\r",
    ],
)
def test_a_table_is_the_same_however_it_was_saved(read, text):
    assert read(text)[:2] == (["Item", "Cost"], [["a", 1212.5], ["b", -7]])


def test_what_is_left_out_or_left_as_text_is_noted(read):
    _, rows, notes = read("Title\nCode,Cost\n007,n/a\n01.02.2026,2\nTotal,2\n")
    assert rows == [["007", "n/a"], ["01.02.2026", 2]]
    assert notes == [
        "Line 1 is a title, so I left it out.",
        "Line 5 is a total already, so I left it out.",
        "Cost mixes numbers with text, such as 'n/a' on line 3.",
    ]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (" \n", "It is empty"),
        ("Item,Cost\n", "no rows"),
        ("1,2\n3,4\n", "names the columns"),
        ("Item;Cost\na;1,200\n", "1,200 on line 2 can be 1200 or 1.2"),
        ("Item;Cost\na;1.5\nb;2,5\n", "Line 2 has a decimal point, and line 3 a decimal comma"),
        ("Item,Cost\na,3\nb,12,50\n", "Line 3 has 3 values under 2 headings"),
        ("Item;Cost\nCafé;1\n".encode("cp1252"), "Line 2 is not UTF-8"),
        (b"PK\x03\x04", "not a text file"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_reason(read, content, reason):
    with pytest.raises(SCRIPT["Unreadable"], match=reason):
        read(content)


def test_the_caller_can_settle_the_encoding_and_the_decimal_mark(read):
    assert read("A;B\né;1,200\n".encode("cp1252"), encoding="cp1252", decimal=",").rows == [["é", 1.2]]
