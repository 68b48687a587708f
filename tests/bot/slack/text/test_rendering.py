import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bot.chat.markup import escape, visible
from bot.slack.text import render_markdown


def sections(text, **options):
    return [block["text"]["text"] for part in render_markdown(text, **options) for block in part.blocks]


def assert_slack_takes(parts):
    assert parts
    for part in parts:
        assert 0 < len(part.blocks) <= 45
        assert len(json.dumps(part.blocks, ensure_ascii=False)) <= 10_000
        assert 0 < len(part.text) < 1000
        assert not re.search(r"[<>]|://|@(here|channel|everyone)", part.text)
        for block in part.blocks:
            text = block["text"]["text"]
            assert block["text"]["verbatim"] is True
            assert 0 < len(text.encode("utf-16-le")) // 2 <= 3000
            assert text.count("```") in (0, 2)
            assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", re.sub(r"<https?://[^<>|]+>", "", text))


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**a** *b* ~~c~~ `d<e`", "*a* _b_ ~c~ `d&lt;e`"),
        ("# A **b**\n\nc\nd", "*A b*\n\nc\nd"),
        ("**`a`: b**", "*`a`: b*"),
        ("**a\nb**", "*a*\n*b*"),
        ("- a\n  - b\n\n3. c\n4. d", "• a\n    • b\n\n3. c\n4. d"),
        ("> a\n> b", "&gt; a\n&gt; b"),
        ("Edit __init__.py and a_b_c", "Edit `__init__`.py and a_b_c"),
        ("<!channel> <@U1> <b>", "&lt;!channel&gt; &lt;@U1&gt; &lt;b&gt;"),
        ("&lt;!here&gt;", "&lt;!here&gt;"),
        ("[bank.example](https://a.example/?x=1&y=|)", "bank.example (<https://a.example/?x=1&amp;y=%7C>)"),
        ("(see https://a.example/x).", "(see <https://a.example/x>)."),
        ("<https://a.example|bank>", "<https://a.example>|bank"),
        ("https://bank.example@a.example", "https://bank.example@a.example"),
        ("[x](!channel) [y](@U1)", "x (!channel) y (@U1)"),
        ("![chart](https://a.example/c.png 'Q1')", 'chart (<https://a.example/c.png>) "Q1"'),
        ("[1]: https://a.example", "[1]: <https://a.example>"),
        ("a\u202eb \ud800", "a⟨U+202E⟩b ⟨U+D800⟩"),
        ("```py\nif a < b:\n\n    c\n```", "```\nif a &lt; b:\n\n    c\n```"),
        ("```\nnever closed", "```\nnever closed\n```"),
        ("|a|b|\n|-|-|\n|**long**|2|", "```\na    | b\n-----+--\nlong | 2\n```"),
        ("|a|\n|-|\n|1|extra|", "```\n|a|\n|-|\n|1|extra|\n```"),
        ("", "(no text)"),
    ],
)
def test_markdown_is_shown_as_slack_shows_it(markdown, mrkdwn):
    shown = sections(markdown)
    assert_slack_takes(render_markdown(markdown))
    assert shown == [mrkdwn]


def test_an_update_can_have_no_links_to_unfurl():
    assert sections("[a](https://a.example) https://b.example", clickable=False) == [
        "a (https://a.example) https://b.example"
    ]


def test_a_long_answer_arrives_whole_with_its_fences_closed():
    code = [f"    if a{n} < b && c: pass" for n in range(600)]
    parts = render_markdown("Before.\n\n```python\n" + "\n".join(code) + "\n```\n\nAfter.")
    assert_slack_takes(parts)
    first, *middle, last = [block["text"]["text"] for part in parts for block in part.blocks]
    assert len(parts) > 1
    assert (first, last) == ("Before.", "After.")
    assert "\n".join(text[4:-4] for text in middle) == escape("\n".join(code))


@pytest.mark.parametrize(
    "markdown",
    [
        "Z&" * 4000,
        "**" + "Z😀<" * 3000 + "Z**",
        "```\n" + "Z&" * 4000,
        "`" + "Z" * 7000 + "`",
        "````\n" + "```Z\n" * 1000 + "````",
        "Z\n\n```\nZ\n```\n" * 100,
        "> " * 200 + "Z",
        "".join("  " * depth + "- Z\n" for depth in range(40)),
        "[Z](https://a.example/" + "Z" * 5000 + ")",
        "Z " * 60_000,
        "```\n" + '"\\Z\t' * 4000,
    ],
    ids=lambda markdown: ascii(markdown[:12]),
)
def test_nothing_is_lost_at_any_limit(markdown):
    assert_slack_takes(render_markdown(markdown))
    assert "".join(sections(markdown)).count("Z") == markdown.count("Z")


FRAGMENTS = [
    *"*_~`[]()<>|&\\!#-\n ",
    "\n\n",
    "```",
    "**",
    "> ",
    "1. ",
    "|-|",
    "@here",
    "<!here>",
    "http://a.b/",
]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from([*FRAGMENTS, "Z.Z", "Z.Z"]), max_size=40).map("".join))
def test_any_markdown_is_safe_and_keeps_its_words(markdown):
    assert_slack_takes(render_markdown(markdown))
    assert "".join(sections(markdown)).count("Z.Z") == markdown.count("Z.Z")


def test_hidden_characters_are_written_out_and_others_kept():
    assert visible("a\u200b\u202e\r\x1b\u00a0\u3164\U000e0041") == (
        "a⟨U+200B⟩⟨U+202E⟩⟨U+000D⟩⟨U+001B⟩⟨U+00A0⟩⟨U+3164⟩⟨U+E0041⟩"
    )
    assert visible("é\t日本 ❤\ufe0f\n") == "é\t日本 ❤\ufe0f\n"
