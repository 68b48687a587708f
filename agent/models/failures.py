"""Why a model call failed, whether to try again, and what to tell the person."""

import math
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from email.utils import parsedate_to_datetime

from agent.errors import ContextOverflow, ImageRejected, ModelError, ModelRejected, ModelUnavailable
from agent.messages import storable

MAX_DETAIL = 400
TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum (context|prompt length)|(prompt|input) (is )?too long"
    r"|too many input tokens|exceeds? the (configured limit|maximum number of tokens)|reduce the length"
    r"|exceeded model token limit|range of input length",
    re.IGNORECASE,
)
NO_CREDIT = re.compile(r"check your plan and billing|credit balance", re.IGNORECASE)
BAD_STATE = re.compile(
    r"(invalid|corrupt\w*)\W+(thought\W)?signature|signature\W+(is )?(not valid|invalid)|encrypted.content"
    r"|thinking.{0,60} cannot be modified|'reasoning' (item|was provided)|\brs_\w+' not found",
    re.IGNORECASE,
)
# The model wrote something that its server could not parse. Groq and Bedrock say so with a 4xx.
BROKEN_REPLY = re.compile(
    r"^the reply ended in |tool_use_failed|output_parse_failed|produced invalid sequence"
)
NEEDS_RESPONSES_API = re.compile(
    r"(use|only supported in) /?v1/responses|chatCompletion operation does not work", re.IGNORECASE
)
BAD_KEY = re.compile(r"(invalid|incorrect) api.key|api.key.(not valid|invalid|expired)", re.IGNORECASE)
UNKNOWN_FIELD = re.compile(
    r"unsupported|not (supported|permitted|allowed)|unknown|unrecognized", re.IGNORECASE
)
ABOUT_AN_IMAGE = re.compile(r"(?<![a-z])(image|vision|multi-?modal|media.type|inline_?data)", re.IGNORECASE)
IMAGE_REFUSALS = (400, 404, 413, 415, 422, 500)  # OpenRouter says 404, and llama.cpp 500
CONTENT_POLICY = re.compile(
    r"content.(filter|management|policy)|usage polic|safety system|input was flagged", re.IGNORECASE
)
RETRY_DELAY = re.compile(r'"retryDelay": ?"(\d+(?:\.\d+)?)s"')  # Google's, in the body
SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
KEY_SHAPED = re.compile(r"\bsk-[\w*-]{8,}|(?<=://)[^/\s@]+(?=@)|(?<=[?&]key=)[^&\s]+|(?<=Bearer )\S{8,}")
LITELLM_PREFIX = re.compile(r"^(litellm\.\w+: |\w+Error: )+")
VENDOR_MESSAGE = re.compile(r'"(?:message|error)": ?"((?:[^"\\]|\\.)+)"')


class Failure(Exception):
    """One failed attempt. With no `status`, the connection failed, stalled or was cut.

    `final` means that trying again would only take as long once more.
    """

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        too_long: bool = False,
        final: bool = False,
    ) -> None:
        super().__init__(detail)
        self.status, self._final = status, final
        named = {"retry-after": found[1]} if (found := RETRY_DELAY.search(detail)) else {}
        self.retry_after = _retry_after(
            named | {name.lower(): value for name, value in (headers or {}).items()}
        )
        self.broken_reply = bool(BROKEN_REPLY.search(detail))
        if self.broken_reply:
            detail = ""  # it quotes the model, whose words say nothing about the cause
        self.needs_responses_api = bool(NEEDS_RESPONSES_API.search(detail))
        self.bad_state = bool(BAD_STATE.search(detail))  # it refuses the reasoning that was sent back
        self.too_long = too_long or status == 413 or (status != 429 and bool(TOO_LONG.search(detail)))
        # A limit for each minute may speak of billing too.
        self.no_credit = "insufficient_quota" in detail or (status != 429 and bool(NO_CREDIT.search(detail)))
        self.no_credit |= status == 402

    @property
    def transient(self) -> bool:
        if self.too_long or self.no_credit or self.bad_state or self._final:
            return False
        if self.broken_reply or self.status is None:
            return True
        return self.status in (408, 409, 425, 429) or self.status >= 500

    def unsupported(self, fields: Iterable[str]) -> frozenset[str]:
        """Those of `fields` that the server says it does not take."""
        said = str(self) if self.status in (400, 422) and UNKNOWN_FIELD.search(str(self)) else ""
        return frozenset(name for name in fields if re.search(rf"\b{re.escape(name)}\b", said))

    def cause(self, secrets: Iterable[str]) -> str:
        return f"HTTP {self.status}: {self.said(secrets)}" if self.status else self.said(secrets)

    def said(self, secrets: Iterable[str]) -> str:
        """One short line with no credential in it, though providers do echo them."""
        detail = str(self)
        found = VENDOR_MESSAGE.search(detail)
        detail = found[1].replace('\\"', '"') if found else LITELLM_PREFIX.sub("", detail)
        in_environment = (value for name, value in os.environ.items() if SECRET_VARIABLE.search(name))
        for secret in sorted({value.strip() for value in (*secrets, *in_environment)}, key=len, reverse=True):
            if len(secret) >= 8:
                detail = detail.replace(secret, "[hidden]")
        return storable(" ".join(KEY_SHAPED.sub("[hidden]", detail).split()))[:MAX_DETAIL].rstrip(".")

    def error(
        self, model: str, provider: str, attempts: int, secrets: Sequence[str], *, has_images: bool
    ) -> ModelError:
        cause = self.cause(secrets)
        said = self.said(secrets).replace(model.partition("/")[2] or model, "")  # a name may hold "vision"
        about_an_image = self.status in IMAGE_REFUSALS and ABOUT_AN_IMAGE.search(said)
        if has_images and about_an_image and not self.broken_reply:
            return ImageRejected(
                f"The provider of {model} refused an image ({cause}). Send a smaller PNG or JPEG, or none."
            )
        if self.too_long:
            return ContextOverflow(
                f"The conversation is too long for {model} ({cause}). Shorten it, or use a larger model."
            )
        if self.transient or self._final:
            tries = f"{attempts} attempts" if attempts > 1 else "1 attempt"
            if self.retry_after:
                fix = f"Try again in {math.ceil(self.retry_after)} s."
            elif self.broken_reply:
                fix = "Try again, or use another model."
            elif self.status:
                fix = "Try again in a few minutes."
            else:
                fix = "Check the API base URL and the network, then try again."
            unavailable = ModelUnavailable(f"The model {model} gave no answer in {tries} ({cause}). {fix}")
            unavailable.retry_after = self.retry_after
            unavailable.is_outage = not (self.broken_reply or self._final)
            return unavailable
        if self.no_credit:
            fix = "Add credit or raise the budget with the provider."
        elif CONTENT_POLICY.search(str(self)):
            fix = "Its content policy blocked the conversation. Reword the request in a new one."
        elif self.status in (401, 403) or BAD_KEY.search(str(self)):
            fix = f"Check the API key ({provider.upper()}_API_KEY) and that it may use this model."
        elif self.status == 404 or (self.status or 0) < 400:
            fix = "Check the model's name and the API base URL."
        else:
            fix = "Check the model's options, and that it supports tool calls."
        return ModelRejected(f"The provider of {model} refused the request ({cause}). {fix}")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(headers["retry-after-ms"]) / 1000 if "retry-after-ms" in headers else float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
