"""Follows a script's statements. Each returns what it prints, so that pipes and `$(...)` have values."""

import re
from collections.abc import Sequence
from contextlib import ExitStack

from tree_sitter import Node

from policies.effects import COMPUTED, PLAIN
from policies.rules import Rules
from policies.shell import dispatch
from policies.shell.builtins import assign
from policies.shell.context import Context
from policies.shell.redirects import REDIRECTS, continuation, redirect
from policies.shell.syntax import adjacent_groups, misparse_reason, parse, respaced, source
from policies.shell.words import expand, value_of

_SEQUENCES = ("program", "compound_statement", "do_group", "negated_command", "variable_assignments", "ERROR")
_BRANCHES = (
    "if_statement",
    "elif_clause",
    "else_clause",
    "case_statement",
    "case_item",
    "c_style_for_statement",
)
_EXPRESSIONS = re.compile(r"test_command|(binary|unary|ternary|postfix|parenthesized)_expression")
_WORDS = re.compile(
    r"word|number|regex|concatenation|array|subscript|extglob_pattern|test_operator|\w*(string|variable_name)"
    r"|\w*expansion|\w+_substitution|brace_expression"
)
# `env | grep PATH` shows only what it names.
_NARROW_GREP = re.compile(r"""wc -l|e?grep( -[iEF]+)* ['"]?\^?\w{2,}=?(\\?\|\^?\w{2,})*['"]?""")
_SECRET_WORD = re.compile(r"key|tok|secr|pass|cred|auth|aws|api|git|gh_|slack|url|openai|anthropic|npm", re.I)


class Walker(Context):
    def __init__(self, workspace: str, tmpdir: str, rules: Rules) -> None:
        super().__init__(workspace, tmpdir, rules)
        self._functions: dict[str, Node] = {}
        self._called: set[str] = set()
        self._running: list[str] = []

    def script(self, text: str, stdin: str = "") -> str:
        self.spend(characters=len(text))
        allowed, self.allowed = self.allowed, False
        text = respaced(text)
        root = parse(text)
        if why := misparse_reason(root, text):
            self.add("unparsed", why)
        outer = dict(self._functions)
        output = self._statement(root, stdin)
        # A function can be run without being named, as a trap or by a child shell.
        for name, body in list(self._functions.items()):
            if name not in self._called and outer.get(name) != body:
                self._function(name, (), "")
        self.allowed = allowed
        return output

    def run(self, words: Sequence[str], stdin: str = "") -> str:
        if not words:
            return ""
        self.spend(words=len(words))
        with self.nested():
            if words[0] in self._functions:
                output = self._function(words[0], words[1:], stdin)
                # The definition may not have run, so a program of the same name is judged too.
                if not dispatch.is_known(self, words[0]):
                    return output
            return dispatch.judge(self, words, stdin)

    def _function(self, name: str, arguments: Sequence[str], stdin: str) -> str:
        if name in self._running:
            self.add("hidden-command", f"the function {name}, which calls itself")
            return COMPUTED
        self._called.add(name)
        self._running.append(name)
        outer = {key: value for key, value in self.variables.items() if key.isdigit() or key in "@*"}
        with self.perhaps():
            self.set_arguments([name, *arguments])
            output = self._statement(self._functions[name], stdin)
        self.variables.update(outer)
        self._running.pop()
        return output

    def _statement(self, node: Node, stdin: str, redirects: Sequence[Node] = ()) -> str:
        """The grammar hangs a redirection on a whole list or pipeline; it belongs to the last command."""
        kind = node.type
        if kind == "comment":
            return ""
        self.spend(commands=1)
        if kind in ("command", "declaration_command", "unset_command"):
            return self._command(node, stdin, redirects)
        with self.nested():
            if kind in ("list", "redirected_statement"):
                return self._list(node, stdin, redirects)
            if kind == "pipeline":
                return self._pipeline(node, stdin, redirects)
            opened = redirect(self, list(redirects))
            if opened.arguments:
                self.add("unparsed", "words follow a redirection")
            output = self._compound(node, stdin if opened.stdin is None else opened.stdin)
            opened.record(self, output)
            return output

    def _compound(self, node: Node, stdin: str) -> str:
        kind = node.type
        if kind in _SEQUENCES or _EXPRESSIONS.fullmatch(kind):
            return self._sequence(node, stdin)
        if kind == "subshell":
            with self.subshell():
                return self._sequence(node, stdin)
        if kind in _BRANCHES:
            return self._branches(node, stdin)
        if kind in ("for_statement", "while_statement"):
            return self._loop(node, stdin)
        if kind == "variable_assignment":
            self._assign(node)
        elif kind == "function_definition":
            name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
            redirect(self, node.children_by_field_name("redirect"))
            if name and body:
                if source(name) in self._functions:
                    self._function(source(name), (), "")
                self._functions[source(name)] = body
                self._called.discard(source(name))
        elif kind in REDIRECTS:
            return redirect(self, [node]).stdin or ""
        elif _WORDS.fullmatch(kind):
            value_of(self, node)
        else:
            self.add("unparsed", f"it uses a {kind.replace('_', ' ')}")
        return ""

    def _sequence(self, node: Node, stdin: str) -> str:
        outputs = []
        for child in node.named_children:
            with ExitStack() as scope:
                if (after := child.next_sibling) and after.type == "&":
                    scope.enter_context(self.subshell())
                outputs.append(self._statement(child, stdin))
        return "\n".join(filter(None, outputs))

    def _branches(self, node: Node, stdin: str) -> str:
        outputs = []
        with ExitStack() as scope:
            scope.enter_context(self.perhaps())
            for child in node.named_children:
                if child.type in ("elif_clause", "else_clause"):
                    scope.close()
                outputs.append(self._statement(child, stdin))
        return "\n".join(filter(None, outputs))

    def _list(self, node: Node, stdin: str, redirects: Sequence[Node]) -> str:
        # Lists lean left, one level for each `&&`, so they are unrolled without recursion.
        steps: list[tuple[str, Node | None, list[Node]]] = []
        rest: Node | None = node
        pending = list(redirects)
        while rest is not None and rest.type in ("list", "redirected_statement"):
            if rest.type == "redirected_statement":
                pending = [child for child in rest.children if child.type in REDIRECTS] + pending
                rest = rest.child_by_field_name("body")
            else:
                parts = [child for child in rest.children if child.type != "comment"]
                steps.append((parts[1].type, parts[-1], pending))
                rest, pending = parts[0], []
        steps.append(("", rest, pending))
        outputs, sure = [], True
        with ExitStack() as scope:
            for operator, step, own in reversed(steps):
                if operator == "||":
                    scope.close()
                if operator == "||" or not sure:
                    scope.enter_context(self.perhaps())
                outputs.append(self._step(step, stdin, own))
                sure = step is None or step.type == "variable_assignment" or _seldom_fails(step)
        return "\n".join(filter(None, outputs))

    def _step(self, node: Node | None, stdin: str, redirects: list[Node]) -> str:
        output = self._statement(node, stdin, redirects) if node else redirect(self, redirects).stdin or ""
        for heredoc in (child for child in redirects if child.type == "heredoc_redirect"):
            operator, statements = continuation(heredoc)
            for statement in statements:
                output = self._statement(statement, output if operator == "|" else stdin)
        return output

    def _pipeline(self, node: Node, stdin: str, redirects: Sequence[Node]) -> str:
        stages, pending = [], [node]
        while pending:
            stage = pending.pop()
            if stage.type == "pipeline":
                pending += reversed(stage.named_children)
            elif stage.type != "comment":
                stages.append(stage)
        if len(stages) > 1 and re.fullmatch(r"env|printenv|set", source(stages[0])):
            grep = source(stages[1])
            if _NARROW_GREP.fullmatch(grep) and not _SECRET_WORD.search(grep):
                stages, stdin = stages[1:], COMPUTED
        for stage in stages:
            with ExitStack() as scope:
                # After a here-document the grammar can put `&& cd x` inside the last stage.
                if stage.type != "list":
                    scope.enter_context(self.subshell())
                stdin = self._statement(stage, stdin.rstrip("\n"), redirects if stage == stages[-1] else ())
        return stdin

    def _loop(self, node: Node, stdin: str) -> str:
        name, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        if name and body:
            listed = node.children_by_field_name("value")
            values = [word for value in listed for word in expand(self, [value])]
            values = values if listed else self.variables.get("@", "").split()
        else:
            values = stdin.strip("\n").split("\n") if re.search(r"\bread\b", source(node)) else [stdin]
        outputs = []
        before = (self.directories, dict(self.variables))
        turns = list(
            dict.fromkeys(PLAIN + "n" if value.isdigit() and len(values) > 8 else value for value in values)
        )
        for value in turns or [COMPUTED]:
            with self.perhaps():
                if name and body:
                    assign(self, source(name), value)
                    outputs.append(self._statement(body, stdin))
                else:
                    outputs.append(self._sequence(node, value))
        # What one turn changes, the next turn sees.
        changed = any(self.variables.get(key) != value for key, value in before[1].items())
        if body and (changed or self.directories != before[0]):
            with self.perhaps():
                self._statement(body, stdin)
        return "\n".join(filter(None, outputs))

    def _assign(self, node: Node) -> None:
        target, value = node.child_by_field_name("name"), node.child_by_field_name("value")
        text = value_of(self, value) if value else ""
        if target is None:
            return
        name = source(target).partition("[")[0]
        if target.type == "subscript":
            value_of(self, target)
            text = COMPUTED
        elif any(child.type == "+=" for child in node.children):
            text = self.variables.get(name, "") + (" " if value and value.type == "array" else "") + text
        assign(self, name, text)

    def _command(self, node: Node, stdin: str, redirects: Sequence[Node]) -> str:
        assignments = [child for child in node.children if child.type == "variable_assignment"]
        own = [child for child in node.children if child.type in REDIRECTS]
        parts = [
            child
            for child in node.children
            if child.type not in (*REDIRECTS, "variable_assignment", "comment")
        ]
        for subshell in [part for part in parts if part.type == "subshell"]:  # as in `time (make)`
            self._statement(subshell, stdin)
            parts.remove(subshell)
        groups = adjacent_groups(parts, node) if node.type == "command" else [[part] for part in parts]
        if groups is None:
            self.add("unparsed", "a command may end earlier than it seems")
            groups = [[part] for part in parts]
        words = [word for group in groups for word in expand(self, group)]
        opened = redirect(self, [*own, *redirects])
        outer = dict(self.variables) if assignments and node.type == "command" else None
        for assignment in assignments:
            self._assign(assignment)
        if node.type != "command" and assignments:
            words.append("--")  # so that `export A=1` is not taken for a bare `export`
        output = self.run(words + opened.arguments, stdin if opened.stdin is None else opened.stdin)
        if outer is not None:
            for name in (source(assignment).partition("=")[0] for assignment in assignments):
                self.variables.pop(name, None)
                self.variables.update({name: outer[name]} if name in outer else {})
        opened.record(self, output)
        return output


def _seldom_fails(node: Node) -> bool:
    return (node.text or b"").startswith((b"cd ", b"mkdir ", b"export "))
