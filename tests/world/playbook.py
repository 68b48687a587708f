"""Scripting the model by request."""

import html
import inspect
import re
import secrets
from dataclasses import replace

from aiohttp import web

from bot.demo.standins import faults
from bot.demo.standins.model import Fault, ModelStandin, Reply

REQUEST = re.compile(r"<request\b[^>]*>(.*?)</request>", re.S)
MARKED_CALL = re.compile(r"call_(\d+)_(\d+)_")


class Playbook:
    """Gives each request its list of steps.

    A step is text (the final answer), `call("bash", command="ls")`, any other answer of the model
    stand-in, or a function, sync or async, from the model's request to one of those. For a step that
    fails at first, use `in_order(Fault(429), Fault(429), "Done.")`.

    The position is read from the conversation, so any number of threads, restarts and retries can
    share a script. A request is known by its words, and the latest script for them wins. One with no
    script leaves the previous one running; after the last step the model says "Done.".
    """

    def __init__(self):
        self.summary = "A summary of the work so far."
        """The answer when no tool may be called, as in compaction."""
        self._scripts = []
        self._by_words = {}

    def add(self, text, steps):
        self._by_words[_words(text)] = len(self._scripts)
        self._scripts.append(steps)

    async def __call__(self, request):
        if not request.tools or request.body.get("tool_choice") in ("none", {"type": "none"}):
            return self.summary
        script, position = self._place(request.messages)
        if script is None or position >= len(self._scripts[script]):
            return "Done."
        answer = self._scripts[script][position]
        while callable(answer):
            answer = answer(request)
            answer = await answer if inspect.isawaitable(answer) else answer
        if not isinstance(answer, Reply):
            return answer
        # A call's id carries its place, which then outlives compaction.
        prefix = f"call_{script}_{position}_"
        return replace(
            answer, calls=[replace(c, id=c.id or prefix + secrets.token_hex(6)) for c in answer.calls]
        )

    def _place(self, messages):
        steps_since = 0
        for message in reversed(messages):
            if message.role == "assistant":
                steps_since += 1
                if message.calls and (mark := MARKED_CALL.match(message.calls[0].id or "")):
                    return int(mark[1]), int(mark[2]) + steps_since
            elif message.role == "user":
                for text in reversed(REQUEST.findall(message.text)):
                    if (script := self._script_for(_words(text))) is not None:
                        return script, steps_since
        return None, 0

    def _script_for(self, words):
        if words not in self._by_words:
            words = max((known for known in self._by_words if known in words), key=len, default=None)
        return self._by_words.get(words)


def _words(text):
    return " ".join(["", *re.findall(r"\w+", html.unescape(re.sub(r"<[@#][^>]*>", "", text))), ""])


class FaultyModel(ModelStandin):
    """The model stand-in, behind the shared injector's route `model`."""

    def __init__(self, script, injector):
        super().__init__(script)
        self._injector = injector

    async def _serve(self, http, wire):
        serve = super()._serve

        def refusal(fault):
            return web.json_response(
                wire.error(Fault(fault.status, fault.error or "Injected")), status=fault.status
            )

        await http.read()
        return await self._injector.serve(
            http, faults.Call("model", "model", {}), lambda: serve(http, wire), refusal
        )
