"""Many open models write their reasoning into the answer, between tags, unless the server takes it out."""

import re

TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning")},
    **{f"<{name}:think>": f"</{name}:think>" for name in ("seed", "mm")},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, TAGS))})", re.IGNORECASE)
# Some chat templates write the opening tag themselves. A tag that is talked about has a space or a quote.
LONE_CLOSING = re.compile(r"""(?:^|(?<=[^ `'"(]))</(\w+:)?think>\s*""")
LONGEST_TAG = max(map(len, TAGS))


def answer_start(text: str) -> int:
    """Where the answer begins: after any thoughts that open `text`, or at its end if one is still open."""
    start = 0
    while opening := OPENING.match(text, start):
        closing = re.compile(re.escape(TAGS[opening[1].lower()]) + r"\s*", re.IGNORECASE)
        if not (closed := closing.search(text, opening.end())):
            return len(text)
        start = closed.end()
    if not start and (lone := LONE_CLOSING.search(text)):
        before = text[: lone.start()]
        if f"<{lone[1] or ''}think>" not in before and before.count("`") % 2 == 0:
            return lone.end()
    return start


def may_open_a_thought(text: str) -> bool:
    """Whether `text` is too short to tell."""
    start = text.lstrip()[:LONGEST_TAG].lower()
    return any(tag.startswith(start) for tag in TAGS)


def without_tags(thought: str) -> str:
    for tag in (*TAGS, *TAGS.values()):
        thought = thought.replace(tag, "").replace(tag.upper(), "")
    return thought
