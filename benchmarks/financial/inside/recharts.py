"""Turns Chart.jsx into a plain script, renders it in QuickJS, and reports the chart's parts."""

import html
import json
import os
import sys
from pathlib import Path

import quickjs
import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

ELEMENTS = ("jsx_element", "jsx_self_closing_element")


class Translation:
    def __init__(self, source: bytes) -> None:
        self._source = source

    def script(self) -> str:
        # The grammar trips on a bare & in JSX text. A | parses wherever an & does, and keeps every offset.
        tree = Parser(Language(tree_sitter_javascript.language())).parse(self._source.replace(b"&", b"|"))
        node = tree.root_node
        if node.has_error:
            while broken := [child for child in node.children if child.has_error]:
                node = broken[0]
            sys.exit(f"Chart.jsx has a syntax error near line {node.start_point.row + 1}.")
        return self._code(node)

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode()

    def _code(self, node: Node) -> str:
        if node.type in ELEMENTS:
            return self._element(node)
        if node.type == "import_statement":
            return self._import(node)
        if node.type == "export_statement":
            return self._export(node)
        pieces, position = [], node.start_byte
        for child in node.children:
            pieces += [self._source[position : child.start_byte].decode(), self._code(child)]
            position = child.end_byte
        return "".join(pieces) + self._source[position : node.end_byte].decode()

    def _import(self, node: Node) -> str:
        (source,) = node.children_by_field_name("source")
        module = f"__import({self._text(source)})"
        lines = [f"{module};"]
        for clause in (child for child in node.children if child.type == "import_clause"):
            for part in _parts(clause):
                if part.type == "named_imports":
                    for names in map(_parts, _parts(part)):
                        lines.append(f"const {self._text(names[-1])} = {module}.{self._text(names[0])};")
                else:
                    lines.append(f"const {self._text([part, *_parts(part)][-1])} = {module};")
        return "".join(lines)

    def _export(self, node: Node) -> str:
        (exported, *_), default = _parts(node), any(child.type == "default" for child in node.children)
        if exported.type == "export_clause":
            pairs = ([self._text(name) for name in _parts(pair)] for pair in _parts(exported))
            return "".join(f"__export({pair[0]});" for pair in pairs if pair[-1] == "default")
        if not default:
            return self._code(exported) + ";"
        if exported.type.endswith("_declaration") and (name := exported.child_by_field_name("name")):
            return f"{self._code(exported)};__export({self._text(name)});"
        return f"__export({self._code(exported)});"

    def _element(self, node: Node) -> str:
        tag = node.child_by_field_name("open_tag") or node
        name, closing = self._name(tag), node.child_by_field_name("close_tag")
        if closing and self._name(closing) != name:
            sys.exit(f"Chart.jsx does not close <{name}> of line {node.start_point.row + 1}.")
        kind = name if name[:1].isupper() or "." in name else json.dumps(name)
        props = ", ".join(map(self._attribute, tag.children_by_field_name("attribute")))
        inner = [part for part in _parts(node) if closing and part.type in (*ELEMENTS, "jsx_expression")]
        return f"__element({kind}, {{{props}}}, {''.join(f'{self._value(part)}, ' for part in inner)})"

    def _name(self, tag: Node) -> str:
        return "".join(map(self._text, tag.children_by_field_name("name")))

    def _attribute(self, node: Node) -> str:
        if node.type == "jsx_expression":
            return self._value(node)
        name, *value = _parts(node)
        return f"{json.dumps(self._text(name))}: {self._value(value[0]) if value else 'true'}"

    def _value(self, node: Node) -> str:
        if node.type == "string":
            return json.dumps(html.unescape(self._text(node)[1:-1]))
        if node.type == "jsx_expression":
            return "".join(map(self._code, _parts(node))) or "null"
        return self._code(node)


def _parts(node: Node) -> list[Node]:
    if node.type.endswith("_specifier"):  # `name as alias`, where the keyword `default` may be either
        return [*node.children_by_field_name("name"), *node.children_by_field_name("alias")]
    return [child for child in node.named_children if child.type != "comment"]


def main(runtime: str) -> str:
    script = Translation(Path("Chart.jsx").read_text("utf-8-sig").encode()).script()
    try:
        return str(
            quickjs.Context().eval(f"{runtime}\n(() => {{\n'use strict';\n{script}\n}})();\n__report();")
        )
    except quickjs.JSException as error:
        sys.exit(f"Chart.jsx failed: {str(error).splitlines()[0]}")


if __name__ == "__main__":
    with os.fdopen(3, "w") as report:
        report.write(main(**json.load(sys.stdin)))
