"""The effects that a Python snippet plainly has. Ordinary computing is work, like any script."""

import ast
import re
import warnings
from collections.abc import Sequence

from policies.effects import COMPUTED, PLAIN, is_literal
from policies.paths import is_secret_file
from policies.shell import files, generic, hosts, snippets
from policies.shell.context import Context
from policies.shell.python_values import SYSTEM_MODULES, Values
from policies.shell.words import check_variable, show_environment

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
_MAX_WRAPPER = 150  # nodes
_MAX_WRAPPED_CALLS = 100


def judge(context: Context, code: str, argv: Sequence[str] = (), *, is_script: bool = False) -> None:
    """A script could as well have been written by an earlier call, so only what is certain in it counts."""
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
        _Reader(context, code, argv, is_script).visit(tree)


class _Reader(ast.NodeVisitor):
    """Visits in source order, remembering what names were imported as and which strings they hold."""

    def __init__(self, context: Context, code: str, argv: Sequence[str], is_script: bool) -> None:
        self.context, self.code, self.is_script = context, code, is_script
        self.known = Values(context, argv)
        self.in_loop = self.hosts_read = False
        self.starred: list[str] = []
        self.wrappers: dict[str, ast.FunctionDef] = {}
        self.wrapped_calls: list[ast.FunctionDef] = []

    def visit_Module(self, node: ast.Module) -> None:
        """A short function that runs commands, such as `def run(cmd)`, is judged where it is called."""
        deferred = [
            each for each in node.body if isinstance(each, ast.FunctionDef) and self._is_wrapper(each)
        ]
        self.wrappers = {function.name: function for function in deferred}
        for statement in node.body:
            if statement not in deferred:
                self.visit(statement)
        self.wrappers.clear()
        for function in deferred:
            if function not in self.wrapped_calls:
                self.visit(function)

    def _is_wrapper(self, function: ast.FunctionDef) -> bool:
        parts = list(ast.walk(function))
        names = (self.known.name(part.func) for part in parts if isinstance(part, ast.Call))
        return len(parts) <= _MAX_WRAPPER and not function.decorator_list and any(map(_RUNS.fullmatch, names))

    def _visit_wrapper(self, name: str, call: ast.Call | None = None) -> None:
        """With no call, as when it is passed to `map`, its arguments could be anything."""
        function = self.wrappers.pop(name)
        is_followed = len(self.wrapped_calls) < _MAX_WRAPPED_CALLS
        self.wrapped_calls.append(function)
        with self.known.called(function, call if call and is_followed else ast.Call(ast.Name(name), [], [])):
            self.visit(function)
        if is_followed:
            self.wrappers[name] = function

    def visit_Import(self, node: ast.Import) -> None:
        self.known.imports.update({alias.asname: alias.name for alias in node.names if alias.asname})

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            if alias.name == "*":
                self.starred.append(node.module or "")
            self.known.imports[alias.asname or alias.name] = f"{node.module}.{alias.name}"

    def visit_Assign(self, node: ast.Assign) -> None:
        self.visit(node.value)
        for target in node.targets:
            self.known.bind(target, node.value)

    def visit_withitem(self, node: ast.withitem) -> None:
        self.visit(node.context_expr)
        if node.optional_vars:
            self.known.bind(node.optional_vars, node.context_expr)

    def visit_For(self, node: ast.For) -> None:
        listed = isinstance(node.iter, ast.List | ast.Tuple) and 0 < len(node.iter.elts) <= 8
        for value in getattr(node.iter, "elts", ()) if listed and not self.in_loop else [node.iter]:
            outer, self.in_loop = self.in_loop, True
            self.known.bind(node.target, value)
            self.generic_visit(node)
            self.in_loop = outer

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp | ast.SetComp) -> None:
        for generator in node.generators:
            self.known.bind(generator.target, generator.iter)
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
        if self.known.name(node.value) == "os.environ":
            check_variable(self.context, self.known.text(node.slice))
        else:
            self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> None:
        for part in (node.left, *node.comparators):
            if self.known.name(part) != "os.environ":
                self.visit(part)

    def visit_Attribute(self, node: ast.Attribute | ast.Name) -> None:
        name = self.known.name(node)
        if re.fullmatch(r"os\.environb?(\.(items|values))?", name):
            show_environment(self.context, "os.environ")
        elif name in self.wrappers:
            self._visit_wrapper(name)
        elif not name.startswith("os.environ.") and isinstance(node, ast.Attribute):
            self.visit(node.value)

    visit_Name = visit_Attribute

    def visit_Call(self, node: ast.Call) -> None:
        name = self.known.name(node.func)
        for candidate in (name, *(f"{module}.{name}" for module in self.starred[:8] if "." not in name)):
            self._call(candidate, node)
        if name == "map" and len(node.args) == 2:
            self._call(self.known.name(node.args[0]), ast.Call(node.args[0], node.args[1:], []))
        if name.endswith(("print", "dumps")):
            copies = (part.func if isinstance(part, ast.Call) else part for part in node.args)
            if any(self.known.name(part) == "os.environ.copy" for part in copies):
                show_environment(self.context, "os.environ")
        if name.endswith("patch.dict"):
            return
        if name in self.wrappers:
            self._visit_wrapper(name, node)
        else:
            self.visit(node.func)
        for child in (*node.args, *(word.value for word in node.keywords if word.arg != "env")):
            self.visit(child)

    def _call(self, name: str, node: ast.Call) -> None:
        context, method = self.context, name.rpartition(".")[2]
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        first = self.known.text(given[0]) if given else ""
        if _NETWORK.fullmatch(name) or (re.match(r"read_\w+", method) and re.match(r"https?://", first)):
            self._network(name, first)
        elif re.fullmatch(r"huggingface_hub\.\w+_download", name):
            hosts.reach(context, name, ["huggingface.co"])
        elif _RUNS.fullmatch(name) and given:
            several = re.search(r"exec|spawn", name) and len(node.args) > 1
            line = self.known.text(ast.List(node.args)) if several else first
            if is_literal(line.partition(" ")[0]):
                context.child_script(line)
            elif not self.is_script:
                context.add("hidden-command", f"a command given to {name}")
        elif name in ("pip.main", "pip._internal.main", "ensurepip.bootstrap"):
            context.add("installs-packages", name)
        elif name in ("exec", "eval", "builtins.exec", "builtins.eval"):
            if given and isinstance(given[0], ast.Constant | ast.BinOp | ast.Name) and is_literal(first):
                judge(context, first)
            elif _DECODES.search(self.code):
                context.add("hidden-command", f"Python's {name}")
        elif name == "getattr" and len(given) > 1 and self.known.name(given[0]) in SYSTEM_MODULES:
            if not is_literal(self.known.text(given[1])):
                context.add("hidden-command", f"getattr({self.known.name(given[0])}, ...)")
        elif name in ("os.getenv", "os.environ.get"):
            check_variable(context, first)
        elif name in ("os.kill", "os.killpg", "os.fork") and not re.search(r"getpid|\.pid\b", self.code):
            generic.report(context, "kill", name)
        elif re.fullmatch(r"os\.(set(e|re|res)?[ug]id|l?chown|chroot)|shutil\.chown", name):
            context.add("privilege", name)
        elif name == "os.chdir":
            files.change_directory(context, first)
        elif method in ("dotenv_values", "get_password"):
            context.add("reads-secrets", name)
        else:
            self._file_call(name, node, [first, *map(self.known.text, given[1:2])])

    def _network(self, name: str, first: str) -> None:
        if hosts.is_address(first) or re.match(r"boto3|nltk|paramiko", name):
            hosts.reach(self.context, name, [first])
        elif not self.hosts_read:
            self.hosts_read = True
            strings = re.findall(r"""["']([^"'\s]{3,2000})["']""", self.code)
            hosts.reach_from_code(
                self.context, name, [re.sub(r"\{\w+\}", PLAIN + "n", s) for s in strings], self.code
            )

    def _file_call(self, name: str, node: ast.Call, texts: list[str]) -> None:
        context, method, first = self.context, name.rpartition(".")[2], texts[0]
        owner = self.known.text(node.func.value) if isinstance(node.func, ast.Attribute) else ""
        if name in ("shutil.rmtree", "os.removedirs"):
            makes_it = self.is_script and re.search(r"makedirs|mkdir|mkdtemp", self.code)
            if not makes_it or first.startswith(("/", "~", ".")):
                files.delete(context, first, recursive=True)
        elif name in ("os.remove", "os.unlink") or method == "unlink":
            files.delete(context, first if name.startswith("os.") else owner, recursive=False)
        elif re.fullmatch(r"shutil\.(copy\w*|move)|os\.(rename|replace|symlink|link)", name):
            context.run(["cp" if "copy" in name or "link" in name else "mv", "--", *texts])
        elif method == "open":
            on_path = name not in ("open", "io.open", "os.open", "codecs.open") and PLAIN not in owner[:1]
            path, modes = (owner, texts[:1]) if on_path else (first, texts[1:])
            modes += [self.known.text(keyword.value) for keyword in node.keywords if keyword.arg == "mode"]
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
