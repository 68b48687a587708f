import pytest

from policies import expand_hosts, host_matches, parse_host


def test_entries_are_taken_as_people_write_them():
    entries = [" @Python ", "PyPI.org.", "https://me:pw@Files.example:8443/a?b", "::1", "bücher.example"]
    assert expand_hosts(entries) == (
        "pypi.org",
        "files.pythonhosted.org",
        "files.example:8443",
        "[::1]",
        "xn--bcher-kva.example",
    )


@pytest.mark.parametrize(
    "entry",
    ["", "*", "*.com", "a b", "a:0", "a:99999", "a:b", "10.0.0.0/8", "2130706433", "0x7f.1", "@pyton"],
)
def test_a_bad_entry_is_refused_with_the_fix(entry):
    with pytest.raises(ValueError, match=r"Write|Use one of|Put a domain|List each"):
        expand_hosts([entry])


@pytest.mark.parametrize(
    ("host", "port", "covered"),
    [
        ("A.example.", 443, True),
        ("a.example", 80, True),
        ("a.example", 22, False),
        ("sub.a.example", 443, False),
        ("a.example.evil.example", 443, False),
        ("b.example", 8443, True),
        ("b.example", 443, False),
        ("x.y.c.example", 443, True),
        ("c.example", 443, False),
        ("evilc.example", 443, False),
        ("evil.example/.c.example", 443, False),
        ("0:0:0:0:0:0:0:1", 81, True),
        ("proxy.golang.org", 443, True),
    ],
)
def test_an_entry_covers_exactly_its_host_and_ports(host, port, covered):
    assert (
        host_matches(["a.example", "b.example:8443", "*.c.example", "[::1]:81", "@go"], host, port) is covered
    )


def test_a_model_asks_for_one_plain_host():
    assert parse_host(" HTTPS://Docs.example/page ") == "docs.example"
    for text in ("*.a.example", "@python", "a.example,b.example", "https://a.example\\@b.example"):
        with pytest.raises(ValueError):
            parse_host(text)
