"""What the names and expressions in a Python snippet stand for, as far as its text says."""

import ast
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from policies.effects import HOME, PLAIN
from policies.shell.context import Context

_SAME_PATH = re.compile(
    r"Path|PosixPath|str|list|sorted|abspath|realpath|normpath|expanduser|join|joinpath|split|which"
)
_CLIENTS = ("requests", "httpx", "urllib3", "aiohttp")
SYSTEM_MODULES = ("os", "shutil", "subprocess", "builtins", "__builtins__")


class Values:
    def __init__(self, context: Context, argv: Sequence[str]) -> None:
        self.context, self.argv = context, argv
        self.imports: dict[str, str] = {}
        self.values: dict[str, str] = {}

    def bind(self, target: ast.expr, value: ast.expr) -> None:
        text, name = self.text(value), self.name(value)
        self.context.spend(characters=len(text))
        for part in ast.walk(target):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                self.values[part.id] = text
                if name.partition(".")[0] in (*SYSTEM_MODULES, *_CLIENTS):
                    self.imports[part.id] = name

    @contextmanager
    def called(self, function: ast.FunctionDef, call: ast.Call) -> Iterator[None]:
        """Inside, the function's parameters hold what this call gives them."""
        outer, parameters = dict(self.values), function.args
        names = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        given = dict(zip(names, call.args, strict=False)) | {word.arg: word.value for word in call.keywords}
        if parameters.vararg:
            given[parameters.vararg.arg] = ast.List(call.args[len(names) :])
        texts = {name: self.text(value) for name, value in given.items() if name}
        own = {part.arg for part in ast.walk(parameters) if isinstance(part, ast.arg)}
        self.values = {name: text for name, text in outer.items() if name not in own} | texts
        yield
        self.values = outer

    def name(self, node: ast.expr) -> str:
        """The dotted name of an expression, with imports undone."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id)
        if isinstance(node, ast.Attribute):
            return f"{self.name(node.value)}.{node.attr}"
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            function = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
            if function.endswith(("Session", "session", "Client", "PoolManager")):
                return self.name(node.func).partition(".")[0]  # a session's `get` is its module's
            if function in ("__import__", "import_module") and node.args:
                return self.text(node.args[0])
            if function == "getattr" and len(node.args) > 1:
                return f"{self.name(node.args[0])}.{self.text(node.args[1])}"
        return "?"

    def text(self, node: ast.expr, depth: int = 0) -> str:
        """The string or path that an expression stands for. A list is written as shell words."""
        unknown = PLAIN + "value"
        if depth > 12:
            return unknown
        self.context.spend(characters=1)
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name):
                self.context.spend(characters=len(self.values.get(name, "")))
                return self.values.get(name, unknown)
            case ast.FormattedValue(value=value):
                return self.text(value, depth + 1)
            case ast.JoinedStr(values=parts):
                return "".join(self.text(part, depth + 1) for part in parts)
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return shlex.join(self.text(part, depth + 1) for part in parts)
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                joint = "/" if isinstance(operator, ast.Div) else " " if isinstance(right, ast.List) else ""
                return self.text(left, depth + 1) + joint + self.text(right, depth + 1)
            case ast.Attribute(attr="executable"):
                return "python"
            case ast.Attribute(attr="parent", value=value):
                return self.text(value, depth + 1) + "/.."
            case ast.Subscript(value=ast.Attribute(attr="argv"), slice=ast.Constant(value=int(index))):
                return self.argv[index - 1] if 0 < index <= len(self.argv) else unknown
            case ast.Subscript(value=ast.Attribute(attr="environ"), slice=ast.Constant(value="HOME")):
                return HOME
            case ast.Call():
                return self._result(node, depth + 1) or unknown
        return unknown

    def _result(self, node: ast.Call, depth: int) -> str | None:
        function = node.func
        method = (
            function.attr if isinstance(function, ast.Attribute) else self.name(function).rpartition(".")[2]
        )
        if re.fullmatch(r"mk[ds]temp|(Named)?Temporary(Directory|File)", method):
            return self.context.tmpdir + "/tmp.XXXXXXXX"
        fixed = {"home": HOME, "cwd": ".", "getcwd": ".", "gettempdir": self.context.tmpdir}
        lists = method in ("glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk")
        if not (lists or _SAME_PATH.fullmatch(method) or method in ("resolve", "absolute")):
            return fixed.get(method)
        parts = [self.text(argument, depth) for argument in node.args]
        if isinstance(function, ast.Attribute) and not re.match(
            r"os|glob|pathlib|shlex|shutil", self.name(function)
        ):
            parts.insert(0, self.text(function.value, depth))
        if lists and "glob" not in method:
            parts.append("*")
        return "/".join(filter(None, parts)) or "."
