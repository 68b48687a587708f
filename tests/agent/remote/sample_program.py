"""A tiny CLI agent for the tests that run by default: it speaks ACP, calls its model, and has one tool."""

import json
import os
import subprocess
import sys
import urllib.request

TOOLS = [{"name": "Bash", "description": "Runs a command.", "input_schema": {"type": "object"}}]
OPTIONS = [
    {"optionId": str(number), "name": kind, "kind": kind}
    for number, kind in enumerate(("allow_always", "reject_once", "allow_once"))
]
history, state = [], {"mode": "auto"}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, /, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def ask_model():
    body = {"model": os.environ["ANTHROPIC_MODEL"], "max_tokens": 99, "messages": history, "tools": TOOLS}
    headers = {
        "Authorization": "Bearer " + os.environ["ANTHROPIC_AUTH_TOKEN"],
        "anthropic-version": "2023-06-01",
        "Content-Type": "application/json",
    }
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages?beta=true"
    return json.load(urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)))


def permission(call):
    if state["mode"] != "default":
        return "allow_once"
    params = {"sessionId": "s", "toolCall": {"toolCallId": call["id"]}, "options": OPTIONS}
    send(id="ask", method="session/request_permission", params=params)
    outcome = next(m for m in map(json.loads, sys.stdin) if m.get("id") == "ask")["result"]["outcome"]
    return OPTIONS[int(outcome["optionId"])]["kind"] if "optionId" in outcome else "cancelled"


def turn(prompt):
    history.append({"role": "user", "content": prompt[0]["text"]})
    while True:
        reply = ask_model()
        history.append({"role": "assistant", "content": reply["content"]})
        if (part := reply["content"][0])["type"] == "text":
            update("agent_message_chunk", content={"type": "text", "text": part["text"]})
            return {
                "stopReason": "end_turn",
                "usage": {"totalTokens": 9, "inputTokens": 7, "outputTokens": 2},
            }
        update("tool_call", toolCallId=part["id"], title="Run", kind="execute", rawInput=part["input"])
        choice = permission(part)
        said = subprocess.getoutput(part["input"]["command"]) if choice == "allow_once" else choice
        update("tool_call_update", toolCallId=part["id"], status="completed", rawOutput=said)
        result = {"type": "tool_result", "tool_use_id": part["id"], "content": said or "done"}
        history.append({"role": "user", "content": [result]})
        if choice == "cancelled":
            return {"stopReason": "cancelled"}


print("A banner that is not JSON")
for request in map(json.loads, sys.stdin):
    try:
        if request["method"] == "initialize":
            send(id=request["id"], result={"protocolVersion": 1})
        elif request["method"] == "session/new":
            send(id=request["id"], result={"sessionId": "s"})
        elif request["method"] == "session/set_mode":
            state["mode"] = request["params"]["modeId"]
            send(id=request["id"], result={})
        elif request["method"] == "session/prompt":
            send(id=request["id"], result=turn(request["params"]["prompt"]))
    except OSError as error:
        send(id=request["id"], error={"code": -32603, "message": str(error)})
