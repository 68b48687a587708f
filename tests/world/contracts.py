"""Outside judges: githubkit's models for the stand-in's replies, and slack_sdk's for the bot's blocks."""

import json
import re
from functools import cache
from importlib import import_module
from importlib.resources import files

from pydantic import TypeAdapter, ValidationError
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block
from slack_sdk.models.metadata import Metadata
from slack_sdk.models.views import View

SCHEMAS = "githubkit_schemas.latest"
_CALL = re.compile(r'url = f?\(?\s*f?"(/[^"]*)".*?\.a?request\(\s*"(\w+)",(.*?)\n        \)', re.DOTALL)
# githubkit generates its models from the REST description, which these are not part of.
_NOT_REST = re.compile("/login/|/settings/apps/|/graphql|/user-attachments/|/private-user-images/")


@cache
def _models():
    """The name of each route's model, from the source of githubkit's generated client."""
    version = import_module(f"{SCHEMAS}.models").PullRequest.__module__.rpartition(".models")[0]
    found = {}
    for module in files(f"{version}.rest").iterdir():
        for path, method, arguments in _CALL.findall(module.read_text() if module.is_file() else ""):
            model = re.search(
                r"response_model=(.*?),\n {12}\w|response_model=(.*),\s*\Z", arguments, re.DOTALL
            )
            found[_shape(f"{method} {path}")] = model and (model[1] or model[2])
    return found


def _shape(route):
    return re.sub(r"\{\w+\}", "{}", route)


@cache
def _adapter(annotation):
    models = import_module(f"{SCHEMAS}.models")
    names = {name: getattr(models, name) for name in re.findall(r"\b(?!Union|None)[A-Z]\w+", annotation)}
    return TypeAdapter(eval(annotation, vars(import_module("typing")) | names))


def github_mismatches(github):
    replies = github.longest_replies.items()
    return [problem for route, text in replies for problem in reply_mismatches(route, json.loads(text))]


def reply_mismatches(route, body):
    """What GitHub's description of the route does not allow. The stand-in may leave fields out."""
    if _NOT_REST.search(route):
        return []
    if _shape(route) not in _models():
        return [f"{route}: GitHub has no such route"]
    if (annotation := _models()[_shape(route)]) is None:
        return []
    try:
        _adapter(annotation).validate_python(body, extra="forbid")
    except ValidationError as error:
        problems = [each for each in error.errors() if not _is_excused(route, each)]
        return [
            f"{route}: {each['loc']}: {each['msg']}" for each in _in_every_reading(problems, error.errors())
        ]
    return []


def _is_excused(route, error):
    if error["type"] != "extra_forbidden":
        return error["type"] == "missing"
    # The first is in the version of the API that Sayso asks for, and not in the newer one of the models.
    # The description of an App's permissions is open-ended.
    return error["loc"][-1] == "merge_commit_sha" or ("/app" in route and error["loc"][0] == "permissions")


def _in_every_reading(problems, errors):
    """Pydantic reports on each member of a union. A value is good if one member only misses fields."""
    for depth in sorted({n for each in errors for n, part in enumerate(each["loc"]) if _is_member(part)})[
        ::-1
    ]:
        members = {
            each["loc"][: depth + 1]
            for each in errors
            if each["loc"][depth:] and _is_member(each["loc"][depth])
        }
        good = {
            member[:-1] for member in members if not any(p["loc"][: depth + 1] == member for p in problems)
        }
        problems = [each for each in problems if each["loc"][:depth] not in good]
    return problems


def _is_member(part):
    return isinstance(part, str) and (part[:1].isupper() or "[" in part or part in ("str", "int", "bool"))


def slack_mismatches(calls):
    """What slack_sdk's validators find wrong with the blocks, views and metadata of these calls."""
    found = []
    for call in calls:
        sent = {name: call.arguments.get(name) for name in ("blocks", "view", "metadata")}
        sent = {name: json.loads(value) if isinstance(value, str) else value for name, value in sent.items()}
        blocks = sent["blocks"] or (sent["view"] or {}).get("blocks") or []
        parsed = [*map(Block.parse, blocks)]
        parsed += [View(**sent["view"])] if sent["view"] else []
        parsed += [Metadata(**sent["metadata"])] if sent["metadata"] else []
        for each in parsed:
            try:
                assert each is not None, "a block of an unknown type"
                each.to_dict()  # it validates all that the object holds
            except (SlackObjectFormationError, AssertionError) as error:
                found.append(f"{call.route}: {error}")
    return found
