"""Runs a command for a model: one merged output, cut when long, with the whole kept in the sandbox."""

import hashlib
import re
import secrets
from shlex import quote

from agent.messages import storable
from agent.sandboxes.base import ExecResult, Sandbox
from agent.tools.base import ToolOutput

MAX_SHOWN = 30_000
MEASURE_TIMEOUT = 300.0
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")

# The command writes to a pipe, since `> /dev/stderr` would empty a file. tee copies that to the log,
# which is deleted again if it is short. Descriptor 9 brings the exit code, then word that tee is done;
# a background process may hold the pipe for ever, so that word is awaited only briefly.
# It is one line, so that the line numbers in bash's messages are the command's own.
CAPTURE = (
    "exec 8>&1; exec 9< <(exec 7>&1; "
    "{{ ({command}) 2>&1 7>&- 8>&- 9<&-; echo $? >&7; }} 2>/dev/null | "
    "{{ trap '' XFSZ; command -p tee {log} >&8; echo >&7; "
    "LC_ALL=C read -r -d '' -n {shown} _ < {log} || exec rm -f {log}; }}); "
    "read -r code <&9; read -r -t 1 <&9; exit ${{code:-137}}"
)
EVAL_INPUT = """IFS= read -r -d '' __text; eval "$__text\""""
MEASURE = (
    'size=$(($(command -p wc -c < {log}))) && echo "$size" && command -p head -c "$size" {log} | '
    "{{ command -p sha256sum 2>/dev/null || command -p shasum -a 256; }}"
)


def enter(cwd: str | None) -> str:
    """Shell text that moves to `cwd`, so that a missing folder is an error that the model can read."""
    return f"cd -- {quote(cwd)} || exit; " if cwd else ""


async def run_command(sandbox: Sandbox, command: str, stdin: str, timeout: float) -> ToolOutput:
    """`command` is ours and fits on one line; the model's text reaches it as `stdin`."""
    log = f"{sandbox.tmpdir}/output-{secrets.token_hex(6)}.log"
    script = CAPTURE.format(command=command, log=quote(log), shown=MAX_SHOWN)
    result = await sandbox.exec(script, stdin=stdin.encode(), timeout=timeout, max_output=MAX_SHOWN)
    facts: dict[str, str | int] = {
        "exit_code": result.exit_code,
        "output_sha256": hashlib.sha256(result.stdout).hexdigest(),
    }
    text = _readable(result.stdout)
    if result.truncated:
        if measured := await _measure(sandbox, log, result):
            size, facts["output_sha256"] = measured
            marker = f"Output cut: {size:,} bytes in all. The whole is in {log}; use grep or read on it."
        else:
            facts["output_partial"] = 1
            marker = f"Output cut. The whole could not be kept in {log}: the disk may be full."
        half = len(result.stdout) // 2
        text = f"{_readable(result.stdout[:half])}\n[... {marker} ...]\n{_readable(result.stdout[half:])}"
    lines = [text.removesuffix("\n") or "(no output)"]
    if result.timed_out:
        lines.append(
            f"[Timed out after {timeout:g} s and was killed. Raise `timeout`, or use the background.]"
        )
    elif result.exit_code:
        lines.append(f"[Exit code {result.exit_code}]")
    return ToolOutput("\n".join(lines), is_error=result.timed_out or result.exit_code != 0, facts=facts)


async def _measure(sandbox: Sandbox, log: str, result: ExecResult) -> tuple[int, str] | None:
    if b"tee: " in result.stderr:
        return None
    measured = await sandbox.exec(MEASURE.format(log=quote(log)), timeout=MEASURE_TIMEOUT, max_output=1000)
    found = re.match(rb"(\d+)\n([0-9a-f]{64})", measured.stdout)
    return (int(found[1]), found[2].decode()) if found and int(found[1]) > MAX_SHOWN else None


def _readable(output: bytes) -> str:
    return storable(TERMINAL_CODE.sub("", output.decode(errors="replace")))
