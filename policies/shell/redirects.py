"""Redirections: the files that they open, and the words and statements that the grammar files under them."""

from dataclasses import dataclass, field

from tree_sitter import Node

from policies.effects import COMPUTED
from policies.shell import files
from policies.shell.context import Context
from policies.shell.syntax import adjacent_groups, source
from policies.shell.words import expand, interpolate, value_of

REDIRECTS = ("file_redirect", "heredoc_redirect", "herestring_redirect")


@dataclass
class Redirection:
    stdin: str | None = None
    outputs: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # the outputs that are not appended to
    arguments: list[str] = field(default_factory=list)  # in `ls > out -l`, the `-l`

    def record(self, context: Context, output: str) -> None:
        for word in self.outputs:
            for path in files.resolve(context, word):
                context.record(path, output)
        for word in self.replaced:
            if not output.strip() and files.has_wildcard(word):  # emptying many files is deleting them
                files.delete(context, word, recursive=False)


def redirect(context: Context, nodes: list[Node]) -> Redirection:
    result = Redirection()
    for node in nodes:
        if node.type == "file_redirect":
            _file(context, node, result)
        elif node.type == "herestring_redirect":
            words = [child for child in node.named_children if child.type != "file_descriptor"]
            result.stdin = " ".join(value_of(context, word) for word in words) + "\n"
        else:
            _heredoc(context, node, result)
    return result


def continuation(heredoc: Node) -> tuple[str, list[Node]]:
    """The operator and statements after `<<EOF` on the same line."""
    if right := heredoc.child_by_field_name("right"):
        return "&&", [right]
    return "|", [child for child in heredoc.children if child.type == "pipeline"]


def _file(context: Context, node: Node, result: Redirection) -> None:
    operator = next((child.type for child in node.children if not child.is_named), ">")
    groups = adjacent_groups(node.children_by_field_name("destination"), node)
    if groups is None:
        context.add("unparsed", "a line may end inside a redirection")
        return
    words = [word for group in groups for word in expand(context, group)]
    if operator.endswith("-") or not words:
        result.arguments += words
        return
    target = words[0]
    result.arguments += words[1:]
    if operator in (">&", "<&") and (target.isdigit() or target == "-"):
        return
    if operator.startswith("<"):
        files.read(context, target)
        result.stdin = COMPUTED
    else:
        files.write(context, "./-" if target == "-" else target)
        result.outputs.append(target)
        if ">>" not in operator and not node.child_by_field_name("descriptor"):
            result.replaced.append(target)


def _heredoc(context: Context, node: Node, result: Redirection) -> None:
    parts = {child.type: source(child) for child in node.children if child.type.startswith("heredoc_")}
    body = parts.get("heredoc_body", "")
    quoted = any(quote in parts.get("heredoc_start", "") for quote in "'\"\\")
    result.stdin = body if quoted else interpolate(context, body)
    if (before := node.prev_sibling) and (parent := node.parent):
        # The grammar drops the dash of `python - <<EOF`.
        gap = (parent.text or b"")[before.end_byte - parent.start_byte : node.start_byte - parent.start_byte]
        result.arguments += gap.replace(b"\\\n", b"").decode(errors="replace").split()
    for argument in node.children_by_field_name("argument"):
        result.arguments += expand(context, [argument])
    inner = redirect(context, [child for child in node.children if child.type in REDIRECTS])
    result.outputs += inner.outputs
    result.arguments += inner.arguments
