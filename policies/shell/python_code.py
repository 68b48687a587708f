"""The effects that a Python snippet plainly has. Ordinary computing is work, like any script."""

import ast
import re
import shlex
import warnings
from collections.abc import Sequence

from policies.effects import COMPUTED, HOME, PLAIN, is_literal
from policies.paths import is_secret_file
from policies.shell import files, generic, snippets
from policies.shell.context import Context
from policies.shell.words import check_variable

_NETWORK = re.compile(
    r"(requests|httpx|urllib3|aiohttp)\.(get|post|put|patch|delete|head|request|stream|send)"
    r"|urllib2?\.(request\.)?(urlopen|urlretrieve|build_opener)|http\.client\.HTTPS?Connection"
    r"|socket\.(socket|create_connection|gethostbyname|getaddrinfo)|asyncio\.open_connection|webbrowser\.open"
    r"|(smtplib|ftplib|telnetlib|imaplib|poplib|paramiko|boto3|websockets?|pycurl|xmlrpc\.client)\.\w+"
    r"|nltk\.download|(http\.server|socketserver)\.\w*(Server|test)"
)
_RUNS = re.compile(
    r"os\.(system|popen|exec[lv]p?e?|spawn[lv]p?e?|posix_spawnp?)|pty\.spawn|pexpect\.(run|spawn)"
    r"|subprocess\.(run|call|check_call|check_output|Popen|getoutput|getstatusoutput)|asyncio\.create_subprocess_\w+"
)
_DECODES = re.compile(
    r"b(16|32|64|85)decode|fromhex|unhexlify|decompress|codecs|marshal|stdin|chr\(|::-1|environ|urlopen|input\("
)
_WRITES = re.compile(r"write_(text|bytes)|touch|mkdir|chmod|symlink_to")
_SAVES = re.compile(
    r"save(fig|txt|z)?|to_(csv|json|excel|parquet|pickle)|makedirs|mkdir|chmod|truncate|extractall"
)
_SAME_PATH = re.compile(
    r"Path|PosixPath|str|list|sorted|abspath|realpath|normpath|expanduser|join|joinpath|split"
)
_CLIENTS = ("requests", "httpx", "urllib3", "aiohttp")
_OPEN_MODULES = ("os", "shutil", "subprocess", "builtins", "__builtins__")


def judge(context: Context, code: str, stdin: str = "", argv: Sequence[str] = ()) -> None:
    context.add("runs-code", "Python code")
    if code.strip() and code.strip()[0] in (COMPUTED, PLAIN):
        context.add("hidden-command", "Python code that is only known when it runs")
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code if is_literal(code) else code.replace(COMPUTED, "_").replace(PLAIN, "_"))
    except (SyntaxError, ValueError):
        # It may be valid in the sandbox's version of Python.
        snippets.judge(context, "python", code)
        return
    with context.subshell(), context.nested():
        _Reader(context, code, argv).visit(tree)


class _Reader(ast.NodeVisitor):
    """Visits in source order, remembering what names were imported as and which strings they hold."""

    def __init__(self, context: Context, code: str, argv: Sequence[str]) -> None:
        self.context, self.code, self.argv = context, code, argv
        self.imports: dict[str, str] = {}
        self.in_loop = False
        self.starred: list[str] = []
        self.values: dict[str, str] = {}

    def visit_Import(self, node: ast.Import) -> None:
        self.imports.update({alias.asname: alias.name for alias in node.names if alias.asname})

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            if alias.name == "*":
                self.starred.append(node.module or "")
            self.imports[alias.asname or alias.name] = f"{node.module}.{alias.name}"

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self._bind(target, node.value)

    def visit_withitem(self, node: ast.withitem) -> None:
        self.visit(node.context_expr)
        if node.optional_vars:
            self._bind(node.optional_vars, node.context_expr)

    def visit_For(self, node: ast.For) -> None:
        listed = isinstance(node.iter, ast.List | ast.Tuple) and 0 < len(node.iter.elts) <= 8
        for value in getattr(node.iter, "elts", ()) if listed and not self.in_loop else [node.iter]:
            outer, self.in_loop = self.in_loop, True
            self._bind(node.target, value)
            self.generic_visit(node)
            self.in_loop = outer

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> None:
        for generator in node.generators:
            self._bind(generator.target, generator.iter)
        self.generic_visit(node)

    visit_GeneratorExp = visit_SetComp = visit_ListComp

    def visit_BinOp(self, node: ast.BinOp) -> None:
        # Long sums lean left; following them by recursion would exhaust the stack.
        left: ast.expr = node
        while isinstance(left, ast.BinOp):
            self.visit(left.right)
            left = left.left
        self.visit(left)

    def visit_Constant(self, node: ast.Constant) -> None:
        """A constant does nothing. (The inherited method is slow.)"""

    def visit_Subscript(self, node: ast.Subscript) -> None:
        if self._name(node.value) == "os.environ":
            check_variable(self.context, self._text(node.slice))
        else:
            self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        for part in (node.left, *node.comparators):
            if self._name(part) != "os.environ":
                self.visit(part)

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> None:
        name = self._name(node)
        if re.fullmatch(r"os\.environb?(\.(items|values))?", name):
            self.context.add("reads-secrets", "os.environ")
        elif not name.startswith("os.environ.") and isinstance(node, ast.Attribute):
            self.visit(node.value)

    visit_Name = visit_Attribute

    def visit_Call(self, node: ast.Call) -> None:
        name = self._name(node.func)
        for candidate in (name, *(f"{module}.{name}" for module in self.starred[:8] if "." not in name)):
            self._call(candidate, node)
        for child in (node.func, *node.args, *(word.value for word in node.keywords if word.arg != "env")):
            self.visit(child)

    def _call(self, name: str, node: ast.Call) -> None:
        context, method = self.context, name.rpartition(".")[2]
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        first = self._text(given[0]) if given else ""
        if _NETWORK.fullmatch(name) or (re.match(r"read_\w+", method) and re.match(r"https?://", first)):
            generic.network(context, name, [first])
        elif _RUNS.fullmatch(name) and given:
            several = re.search(r"exec|spawn", name) and len(node.args) > 1
            context.child_script(self._command(ast.List(node.args) if several else given[0]))
        elif name in ("pip.main", "pip._internal.main", "ensurepip.bootstrap"):
            context.add("installs-packages", name)
        elif name in ("exec", "eval", "builtins.exec", "builtins.eval"):
            if given and isinstance(given[0], ast.Constant | ast.BinOp | ast.Name) and is_literal(first):
                judge(context, first)
            elif _DECODES.search(self.code):
                context.add("hidden-command", f"Python's {name}")
        elif name == "getattr" and len(given) > 1 and self._name(given[0]) in _OPEN_MODULES:
            if not is_literal(self._text(given[1])):
                context.add("hidden-command", f"getattr({self._name(given[0])}, ...)")
        elif name in ("os.getenv", "os.environ.get"):
            check_variable(context, first)
        elif name in ("os.kill", "os.killpg", "os.fork") and not re.search(r"getpid|\.pid\b", self.code):
            context.add("kills-processes", name)
        elif re.fullmatch(r"os\.(set(e|re|res)?[ug]id|l?chown|chroot)|shutil\.chown", name):
            context.add("privilege", name)
        elif name == "os.chdir":
            files.change_directory(context, first)
        elif method in ("dotenv_values", "get_password"):
            context.add("reads-secrets", name)
        else:
            self._file_call(name, node, [first, *map(self._text, given[1:2])])

    def _file_call(self, name: str, node: ast.Call, texts: list[str]) -> None:
        context, method, first = self.context, name.rpartition(".")[2], texts[0]
        owner = self._text(node.func.value) if isinstance(node.func, ast.Attribute) else ""
        if name in ("shutil.rmtree", "os.removedirs"):
            files.delete(context, first, recursive=True)
        elif name in ("os.remove", "os.unlink") or method == "unlink":
            files.delete(context, first if name.startswith("os.") else owner, recursive=False)
        elif re.fullmatch(r"shutil\.(copy\w*|move)|os\.(rename|replace|symlink|link)", name):
            context.run(["cp" if "copy" in name or "link" in name else "mv", "--", *texts])
        elif method == "open":
            on_path = name not in ("open", "io.open", "os.open", "codecs.open") and PLAIN not in owner[:1]
            path, modes = (owner, texts[:1]) if on_path else (first, texts[1:])
            modes += [self._text(keyword.value) for keyword in node.keywords if keyword.arg == "mode"]
            writes = any(re.fullmatch(r"[rbt]*[wax+][bt+]*", mode) for mode in modes)
            (files.write if writes else files.read)(context, path)
        elif _WRITES.fullmatch(method) and not name.startswith("os."):
            files.write(context, owner)
        elif _SAVES.fullmatch(method):
            files.write(context, first)
        elif method in ("read_text", "read_bytes"):
            files.read(context, owner)
        elif re.match(r"read|load(?!_dotenv|s$)", method) and len(first) < 256 and is_secret_file(first):
            files.read(context, first)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        text, name = self._text(value), self._name(value)
        self.context.spend(characters=len(text))
        for part in ast.walk(target):
            if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store):
                self.values[part.id] = text
                if name.partition(".")[0] in (*_OPEN_MODULES, *_CLIENTS):
                    self.imports[part.id] = name

    def _name(self, node: ast.expr) -> str:
        """The dotted name of an expression, with imports undone."""
        if isinstance(node, ast.Name):
            return self.imports.get(node.id, node.id)
        if isinstance(node, ast.Attribute):
            return f"{self._name(node.value)}.{node.attr}"
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
            function = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
            if function.endswith(("Session", "session", "Client", "PoolManager")):
                return self._name(node.func).partition(".")[0]  # a session's `get` is its module's
            if function in ("__import__", "import_module") and node.args:
                return self._text(node.args[0])
            if function == "getattr" and len(node.args) > 1:
                return f"{self._name(node.args[0])}.{self._text(node.args[1])}"
        return "?"

    def _command(self, node: ast.expr) -> str:
        text = self._text(node)
        return COMPUTED if text.startswith(PLAIN) else text

    def _text(self, node: ast.expr, depth: int = 0) -> str:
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
                return self._text(value, depth + 1)
            case ast.JoinedStr(values=parts):
                return "".join(self._text(part, depth + 1) for part in parts)
            case ast.List(elts=parts) | ast.Tuple(elts=parts):
                return shlex.join(self._text(part, depth + 1) for part in parts)
            case ast.BinOp(left=left, op=ast.Add() | ast.Div() as operator, right=right):
                joint = "/" if isinstance(operator, ast.Div) else " " if isinstance(right, ast.List) else ""
                return self._text(left, depth + 1) + joint + self._text(right, depth + 1)
            case ast.Attribute(attr="executable"):
                return "python"
            case ast.Attribute(attr="parent", value=value):
                return self._text(value, depth + 1) + "/.."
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
            function.attr if isinstance(function, ast.Attribute) else self._name(function).rpartition(".")[2]
        )
        if re.fullmatch(r"mk[ds]temp|(Named)?Temporary(Directory|File)", method):
            return self.context.tmpdir + "/tmp.XXXXXXXX"
        fixed = {"home": HOME, "cwd": ".", "getcwd": ".", "gettempdir": self.context.tmpdir}
        lists = method in ("glob", "iglob", "rglob", "iterdir", "listdir", "scandir", "walk")
        if not (lists or _SAME_PATH.fullmatch(method) or method in ("resolve", "absolute")):
            return fixed.get(method)
        parts = [self._text(argument, depth) for argument in node.args]
        if isinstance(function, ast.Attribute) and not re.match(
            r"os|glob|pathlib|shlex", self._name(function)
        ):
            parts.insert(0, self._text(function.value, depth))
        if lists and "glob" not in method:
            parts.append("*")
        return "/".join(filter(None, parts)) or "."
