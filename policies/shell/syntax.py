"""Parsing, and the places where tree-sitter's tree is known to differ from what bash would do."""

import re
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from policies.shell.context import TooLarge

MAX_NODES = 20_000
MAX_PIPES = 2_000
MAX_OPEN = 500  # brackets of one kind, quoted or not
_SMALL = 2_000  # bytes


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def respaced(text: str) -> str:
    """The grammar joins a line that starts with a backslash to the one before. A space keeps them apart."""
    return re.sub(r"(?<!\\)\n(?=\\)", "\n ", text)


def parse(text: str) -> Node:
    raw = text.encode(errors="replace")
    if len(raw) > _SMALL:
        _check_cost(raw)
    root = Parser(_language()).parse(raw).root_node
    if root.descendant_count > MAX_NODES:
        raise TooLarge(f"has more than {MAX_NODES:,} words and operators")
    return root


def _check_cost(raw: bytes) -> None:
    """Recovering from errors takes the parser quadratic time, so a long text gets a trial on a budget."""
    if raw.count(b"|") > MAX_PIPES:
        raise TooLarge(f"has more than {MAX_PIPES:,} | characters")
    for pair in (b"()", b"{}", b"[]"):
        if raw.count(pair[0]) > MAX_OPEN and _has_too_many_open(raw, pair):
            raise TooLarge(f"has more than {MAX_OPEN} brackets open at once")
    reads_left = 2_000 + len(raw) // 16

    def read(offset: int, _: object) -> bytes:
        nonlocal reads_left
        reads_left -= 1
        # A chunk must not end inside a character.
        return raw[offset : offset + 256].decode(errors="ignore").encode() if reads_left > 0 else b""

    Parser(_language()).parse(read)
    if reads_left <= 0:
        raise TooLarge("is long and has too many syntax errors to read")


def _has_too_many_open(raw: bytes, pair: bytes) -> bool:
    depth = 0
    for bracket in raw.translate(None, bytes(set(range(256)) - set(pair))):
        depth = depth + 1 if bracket == pair[0] else max(depth - 1, 0)
        if depth > MAX_OPEN:
            return True
    return False


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def misparse_reason(root: Node, text: str) -> str | None:
    """Why the tree may not be what bash sees, if there is such a reason."""
    if root.has_error:
        return "it is not valid bash, or uses rare syntax"
    if re.search("[\0\ue002-\ue005]", text):
        return "it holds a control character"
    if "#" not in text and "<<" not in text:
        return None
    raw = text.encode(errors="replace")
    pending = [root]
    while pending:
        node = pending.pop()
        if node.type == "comment":
            before = raw[max(0, node.start_byte - 3) : node.start_byte]
            if before and (before[-1:] not in b" \t\n;&|()" or re.search(rb"\\[ \t]$|\S\\\n$", before)):
                return "a # may not start a comment"
        elif node.type == "heredoc_redirect" and not _heredoc_is_sound(node, raw):
            return "a here-document may end elsewhere"
        pending += node.named_children
    return None


def adjacent_groups(nodes: list[Node], parent: Node) -> list[list[Node]] | None:
    """Nodes grouped into the words that bash sees, or None if the command may end among them."""
    raw, offset = parent.text or b"", parent.start_byte
    groups: list[list[Node]] = []
    for node in nodes:
        gap = raw[groups[-1][-1].end_byte - offset : node.start_byte - offset] if groups else b" "
        gap = gap.replace(b"\\\n", b"")
        if node.type == "regex" and re.search(rb"[;&|<>()\s]", node.text or b""):
            return None  # after `=~` the grammar reads a pattern, even outside [[ ]]
        if b"\n" in gap or (node.type in ("word", "concatenation") and (node.text or b"").startswith(b"\n")):
            return None
        if gap or (node.text or b"")[:1] == b" ":
            groups.append([node])
        else:
            groups[-1].append(node)
    return groups


def _heredoc_is_sound(node: Node, raw: bytes) -> bool:
    parts = {child.type: child for child in node.children}
    if "heredoc_start" not in parts or "heredoc_end" not in parts:
        return False
    if any(b"\n" in raw[node.start_byte : word.end_byte] for word in node.children_by_field_name("argument")):
        return False  # the body was taken for arguments
    start = parts["heredoc_start"].text or b""
    name = re.sub(rb"""['"\\]""", b"", start)
    if b"\\" in start[1:]:
        return False  # within quotes, or after another, a backslash is part of the name
    indent = rb"\t*" if "<<-" in parts else b""
    last_line = re.compile(b"^" + indent + re.escape(name) + rb"(?=$|\))", re.M)
    end = last_line.search(raw, parts["heredoc_start"].end_byte)
    if end is None or end.end() != parts["heredoc_end"].end_byte:
        return False
    # With a name that is not quoted, bash joins continued lines before it looks for the end.
    joined = re.sub(rb"(?m)(?:^ )?\\\n", b"", raw[parts["heredoc_start"].end_byte : end.start()])
    return name != start or not last_line.search(joined)
