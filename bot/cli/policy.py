"""`sayso policy`: what the policy would do with a command. Nothing is ever run."""

import json
import os
import posixpath
import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any

import typer
import webencodings

from bot.errors import ConfigError
from policies import Allow, Ask, Reason, Refuse, Rules, Verdict, decide_command
from policies.grants import describe

app = typer.Typer(help="Explain what the policy would do with a command.", no_args_is_help=True)

DEFAULT_WORKSPACE = "/workspace"


@app.callback()
def _group() -> None:
    """Keeps `check` a subcommand, although it is the only one."""


@app.command()
def check(
    command: Annotated[str | None, typer.Argument(help="The command, in quotes.", show_default=False)] = None,
    preset: Annotated[str | None, typer.Option(help="balanced or strict. Default: the policy's.")] = None,
    cwd: Annotated[str, typer.Option(metavar="DIR", help="The workspace root.")] = DEFAULT_WORKSPACE,
    as_json: Annotated[bool, typer.Option("--json", help="Answer in JSON.")] = False,
    jsonl: Annotated[
        bool, typer.Option("--jsonl", help='Read {"command", "cwd"} lines on stdin; answer each with a line.')
    ] = False,
) -> None:
    """Say whether a command would be allowed, asked about or refused, and why. It is not run."""
    if jsonl == (command is not None):
        raise ConfigError(
            "Give either a command in quotes, as in: sayso policy check 'rm -rf build', or --jsonl with "
            "lines on stdin."
        )
    rules = _rules(preset)
    workspace = posixpath.abspath(cwd)
    if command is None:
        _check_lines(sys.stdin.buffer, workspace, rules)
        return
    verdict = decide_command(command, workspace=workspace, rules=rules)
    typer.echo(json.dumps(_as_json(verdict)) if as_json else _explain(verdict, rules))


def _rules(preset: str | None) -> Rules:
    rules = Rules()
    if os.environ.get("SAYSO_CONFIG") or Path(".env").is_file() or Path("sayso.toml").exists():
        from bot.config import load_policy, load_settings  # slow to import, and not needed without a file

        settings = load_settings()
        rules = load_policy(settings.config, settings).rules()
    match (preset or rules.preset).strip().lower():
        case "balanced":
            return replace(rules, preset="balanced")
        case "strict":
            return replace(rules, preset="strict")
    raise ConfigError(f"--preset: {preset!r} is not a preset. Use balanced or strict.")


def _check_lines(lines: Iterable[bytes], workspace: str, rules: Rules) -> None:
    """A bad line is answered with a refusal, so that answers stay in step with questions."""
    problems = []
    for number, line in enumerate(lines, 1):
        if not webencodings.decode(line, "utf-8")[0].strip():
            continue
        verdict: Verdict
        try:
            command, cwd = _question(line)
        except ValueError as error:
            problems.append(f'Line {number} {error}. Write {{"command": "ls", "cwd": "/workspace"}}.')
            verdict = Refuse((Reason("bad-input", problems[-1]),))
        else:
            verdict = decide_command(command, workspace=posixpath.join(workspace, cwd), rules=rules)
        print(json.dumps(_as_json(verdict)), flush=True)
    if problems:
        raise ConfigError(problems[0] + (f" {len(problems)} lines are bad in all." if problems[1:] else ""))


def _question(line: bytes) -> tuple[str, str]:
    try:
        data = json.loads(webencodings.decode(line, "utf-8", errors="strict")[0])
    except UnicodeDecodeError:
        raise ValueError("is not UTF-8") from None
    except (ValueError, RecursionError):
        raise ValueError("is not JSON") from None
    if not isinstance(data, dict) or not isinstance(data.get("command"), str):
        raise ValueError('has no "command" text')
    if not isinstance(cwd := data.get("cwd") or ".", str):
        raise ValueError('has a "cwd" that is not text')
    return data["command"], cwd


def _as_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "verdict": type(verdict).__name__.lower(),
        "reasons": [] if isinstance(verdict, Allow) else [asdict(reason) for reason in verdict.reasons],
        "hosts": list(verdict.hosts) if isinstance(verdict, Ask) else [],
        "grants": list(verdict.grants) if isinstance(verdict, Ask) else [],
    }


def _explain(verdict: Verdict, rules: Rules) -> str:
    if isinstance(verdict, Allow):
        return f"allow: the {rules.preset} preset runs this without asking."
    lines = [type(verdict).__name__.lower() + ":"]
    lines += [f"  {reason.sentence} [{reason.rule}]" for reason in verdict.reasons]
    if isinstance(verdict, Ask) and verdict.hosts:
        lines.append(f"  Approving also opens: {', '.join(verdict.hosts)}")
    if isinstance(verdict, Ask):
        lines.append(f"  Approved for a run, Sayso may: {describe(verdict.grants)}")
    return "\n".join(lines)
