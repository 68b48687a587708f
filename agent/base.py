"""What every agent offers, wherever its loop runs: `generate`, `stream`, and their blocking forms."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, Self, TypeVar, cast, overload

from pydantic import BaseModel

from agent.cancelling import exit_as_value, raise_exit
from agent.errors import AgentError
from agent.events import Event, Listener, Replied, Retrying, TextDelta
from agent.loop import Allow, Decision, Pause, Refuse, Request
from agent.messages import AssistantMessage, Image, Message, ToolResult, UserMessage, unanswered
from agent.result import Result, Step

T = TypeVar("T")
Output = TypeVar("Output", bound=BaseModel)
Approve = Callable[[Request], Decision | bool | Awaitable[Decision | bool]]
OnStep = Callable[[Step], object]


@dataclass(frozen=True)
class Done:
    """The last event of a stream."""

    result: Result[Any]


@dataclass(frozen=True)
class Job:
    """One run, as `generate` or `stream` was asked for it."""

    messages: tuple[Message, ...]  # never empty; a prompt is the last of them
    output: type[BaseModel] | None = None
    decision: Decision | None = None  # for the call that an earlier run paused at, in place of the hook


class BaseAgent(ABC):
    """A subclass supplies `_run` and `destroy`."""

    _runner: asyncio.Runner | None = None

    @abstractmethod
    async def _run(self, job: Job, listener: Listener) -> Result[Any]:
        """Runs to an ending, reporting to `listener`. Cancelling it must stop the work."""

    @abstractmethod
    async def destroy(self) -> None:
        """Releases everything that the agent made."""

    @overload
    async def generate(
        self,
        prompt: str | None = None,
        *,
        messages: Sequence[Message] = (),
        images: Sequence[Image] = (),
        output: None = None,
        decision: Decision | bool | None = None,
    ) -> Result[None]: ...

    @overload
    async def generate(
        self,
        prompt: str | None = None,
        *,
        messages: Sequence[Message] = (),
        images: Sequence[Image] = (),
        output: type[Output],
        decision: Decision | bool | None = None,
    ) -> Result[Output | None]: ...

    async def generate(
        self,
        prompt: str | None = None,
        *,
        messages: Sequence[Message] = (),
        images: Sequence[Image] = (),
        output: type[BaseModel] | None = None,
        decision: Decision | bool | None = None,
    ) -> Result[Any]:
        """Answers `prompt`, after any earlier `messages`. With `messages` alone, carries on from them."""
        return await self._run(_job(prompt, messages, images, output, decision), lambda event: None)

    async def stream(
        self,
        prompt: str | None = None,
        *,
        messages: Sequence[Message] = (),
        images: Sequence[Image] = (),
        output: type[BaseModel] | None = None,
        decision: Decision | bool | None = None,
    ) -> AsyncGenerator[Event | Done, None]:
        """Like `generate`, as events that end with `Done`. Closing the stream stops the run."""
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        job = _job(prompt, messages, images, output, decision)
        work = self._run(job, events.put_nowait)
        run = asyncio.create_task(exit_as_value(work))
        run.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            yield Done(raise_exit(run.result()))
        finally:
            run.cancel()
            await asyncio.gather(run, return_exceptions=True)
            work.close()  # it may never have begun

    async def stream_text(self, prompt: str | None = None, **options: Any) -> AsyncGenerator[str, None]:
        """Only the model's words, with a blank line between replies. Takes `stream`'s options."""
        gap, started = "", False
        async with aclosing(self.stream(prompt, **options)) as events:
            async for event in events:
                if isinstance(event, TextDelta):
                    yield gap + event.text
                    gap, started = "", True
                elif isinstance(event, Replied | Retrying) and started:
                    gap = "\n\n"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            await self.destroy()
        except AgentError as second:
            if error is None:
                raise
            error.add_note(f"Cleaning up failed too: {second}")  # the first error is the one to act on

    def wait(self, call: Coroutine[Any, Any, T]) -> T:
        """Blocks on any of this agent's methods: `agent.wait(agent.download_file("out.txt"))`."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            call.close()
            raise AgentError("The blocking form cannot run inside an event loop. Use `await` there.")
        # One loop for the agent's whole life, because its sandbox and connections belong to it.
        self._runner = self._runner or asyncio.Runner()
        return self._runner.run(call)

    def generate_sync(self, prompt: str | None = None, **options: Any) -> Result[Any]:
        """`generate`, for scripts. Use the agent in a plain `with` block."""
        return self.wait(self.generate(prompt, **options))

    def stream_sync(self, prompt: str | None = None, **options: Any) -> Iterator[Event | Done]:
        """`stream`, for scripts."""
        events = self.stream(prompt, **options)

        async def take() -> Event | Done | None:
            return await anext(events, None)

        try:
            while (event := self.wait(take())) is not None:
                yield event
        finally:
            if self._runner:
                self.wait(events.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.wait(self.__aexit__(kind, error, traceback))
        finally:
            if self._runner:
                self._runner.close()
                self._runner = None


def listed(given: Iterable[T] | None) -> list[T]:
    """An option that takes a list also forgives one bare item, or None."""
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [] if given is None else [cast(T, given)]


async def settled(value: T | Awaitable[T]) -> T:
    """What a callback gave, whether it is a plain or an async function."""
    return await value if inspect.isawaitable(value) else value


async def decide(approve: Approve | None, request: Request) -> Decision:
    """The hook's decision on a call. With no hook, every call runs."""
    if approve is None:
        return Allow()
    given = await settled(approve(request))
    await asyncio.sleep(0)  # if the hook cancelled the run, that lands here and not inside the tool
    return _decision(given)


def _decision(given: object) -> Decision:
    if isinstance(given, bool):
        return Allow() if given else Refuse()
    if isinstance(given, Allow | Refuse | Pause):
        return given
    raise TypeError(f"A decision must be Allow(), Refuse(reason), Pause(), True or False, not {given!r}.")


def _job(
    prompt: str | None,
    messages: Sequence[Message],
    images: Sequence[Image],
    output: type[BaseModel] | None,
    decision: Decision | bool | None,
) -> Job:
    history = list(messages)
    if wrong := [m for m in history if not isinstance(m, UserMessage | AssistantMessage | ToolResult)]:
        raise TypeError(
            f"`messages` takes UserMessage, AssistantMessage and ToolResult, not {type(wrong[0]).__name__}. "
            "`load_message` turns a saved dictionary into one."
        )
    if prompt is not None and not isinstance(prompt, str):
        raise TypeError(
            f"The prompt must be text, not {type(prompt).__name__}. Pass a history as `messages=`."
        )
    pictures = listed(images)
    if not all(isinstance(image, Image) and isinstance(image.base64, str) for image in pictures):
        raise TypeError('`images` takes such as Image("image/png", base64.b64encode(data).decode()).')
    if output is not None and not (isinstance(output, type) and issubclass(output, BaseModel)):
        raise TypeError(f"`output` must be a Pydantic model class, not {output!r}.")
    if decision is not None and (prompt is not None or not unanswered(history)):
        raise ValueError(
            "`decision` answers a paused call: pass the paused result's `messages` and no prompt."
        )
    if (prompt and prompt.strip()) or pictures:
        skipped = "Not run: the user sent a new message first."
        history += [ToolResult(call.id, skipped, is_error=True) for call in unanswered(history)]
        history.append(UserMessage(prompt or "", tuple(pictures)))
    elif prompt is not None or not history:
        raise ValueError(
            "There is nothing to answer. Give a prompt that is not blank, or earlier `messages`."
        )
    return Job(tuple(history), output, None if decision is None else _decision(decision))
