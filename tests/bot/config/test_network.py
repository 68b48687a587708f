import pytest

from bot.config import load_settings
from bot.config.network import tidy_network

PROXY, SOCKS = "http://proxy.example:3128", "socks5://proxy.example:1080"


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        ({}, {}),
        ({"HTTPS_PROXY": " proxy.example:3128\r"}, {"HTTPS_PROXY": PROXY}),
        ({"HTTPS_PROXY": "http://other.example", "https_proxy": PROXY}, {"HTTPS_PROXY": PROXY}),
        ({"all_proxy": PROXY}, {"HTTP_PROXY": PROXY, "HTTPS_PROXY": PROXY}),
        (
            {"http_proxy": PROXY, "https_proxy": PROXY, "all_proxy": SOCKS},
            {"HTTP_PROXY": PROXY, "HTTPS_PROXY": PROXY},
        ),
        ({"ALL_PROXY": SOCKS, "NO_PROXY": "localhost,*"}, {"NO_PROXY": "*"}),
        (
            {"no_proxy": "*.corp.example, [::1] fd00::/8,10.0.0.0/8,,coder:3000,x:y"},
            {"NO_PROXY": ".corp.example,::1,10.0.0.0/8,coder:3000"},
        ),
    ],
)
def test_every_library_is_given_the_same_plain_variables(given, plain):
    environ = dict(given)
    for _ in range(2):
        assert tidy_network(environ) == {}
        assert {name: value for name, value in environ.items() if value} == plain | {
            name.lower(): value for name, value in plain.items()
        }


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("ALL_PROXY", SOCKS, "SOCKS"),
        ("HTTPS_PROXY", "http://ada:hunter2#x@proxy.example:3128", "percent-encoded"),
        ("HTTPS_PROXY", "http://ada:12/hunter2@proxy.example:3128", "percent-encoded"),
        ("HTTP_PROXY", "ftp://proxy.example", "http://HOST:PORT"),
        ("HTTP_PROXY", "http://two words", "http://HOST:PORT"),
        ("SSL_CERT_FILE", "/no/such.pem", "/no/such.pem"),
    ],
)
def test_one_that_cannot_be_used_is_named_and_left_as_it_is(name, value, words):
    environ = {name: value}
    ((named, problem),) = tidy_network(environ).items()
    assert named == name and words in problem and "hunter2" not in problem
    assert environ == {name: value}


def test_a_proxys_login_is_masked():
    settings = load_settings({"https_proxy": "http://ada:Summer(26)@proxy.example:3128"}, env_file=None)
    assert "ada:Summer(26)@" in settings.secrets()
