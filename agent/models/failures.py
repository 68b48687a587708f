"""Why a model call failed, whether to try again, and what to tell the person."""

import math
import os
import re
import time
from collections.abc import Iterable, Mapping
from email.utils import parsedate_to_datetime

from agent.errors import ContextOverflow, ModelError, ModelRejected, ModelUnavailable
from agent.messages import storable

MAX_DETAIL = 400
TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|maximum context|(prompt|input) (is )?too long"
    r"|too many input tokens|exceeds? the (configured limit|maximum number of tokens)|reduce the length",
    re.IGNORECASE,
)
NO_CREDIT = re.compile(r"insufficient_quota|check your plan and billing|credit balance", re.IGNORECASE)
SECRET_VARIABLE = re.compile(r"KEY|TOKEN|SECRET|PASSWORD")
KEY_SHAPED = re.compile(r"\bsk-[\w*-]{8,}|(?<=://)[^/\s@]+(?=@)|(?<=[?&]key=)[^&\s]+|(?<=Bearer )\S{8,}")
LITELLM_PREFIX = re.compile(r"^(litellm\.\w+: |\w+Error: )+")
VENDOR_MESSAGE = re.compile(r'"message": ?"((?:[^"\\]|\\.)+)"')


class Failure(Exception):
    """One failed attempt. With no `status`, the connection failed, stalled or was cut."""

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        headers: Mapping[str, str] | None = None,
        *,
        too_long: bool = False,
    ) -> None:
        super().__init__(detail)
        self.status = status
        self.retry_after = _retry_after({name.lower(): value for name, value in (headers or {}).items()})
        self.too_long = too_long or status == 413 or (status != 429 and bool(TOO_LONG.search(detail)))
        self.no_credit = status == 402 or bool(NO_CREDIT.search(detail))

    @property
    def passing(self) -> bool:
        if self.too_long or self.no_credit:
            return False
        return self.status is None or self.status in (408, 409, 425, 429) or self.status >= 500

    def cause(self, secrets: Iterable[str]) -> str:
        return f"HTTP {self.status}: {self.said(secrets)}" if self.status else self.said(secrets)

    def said(self, secrets: Iterable[str]) -> str:
        """One short line with no credential in it, though providers do echo them."""
        detail = str(self)
        found = VENDOR_MESSAGE.search(detail)
        detail = found[1] if found else LITELLM_PREFIX.sub("", detail)
        in_environment = (value for name, value in os.environ.items() if SECRET_VARIABLE.search(name))
        for secret in sorted({value.strip() for value in (*secrets, *in_environment)}, key=len, reverse=True):
            if len(secret) >= 8:
                detail = detail.replace(secret, "[hidden]")
        return storable(" ".join(KEY_SHAPED.sub("[hidden]", detail).split()))[:MAX_DETAIL].rstrip(".")

    def error(self, model: str, provider: str, attempts: int, secrets: Iterable[str]) -> ModelError:
        cause = self.cause(secrets)
        if self.too_long:
            return ContextOverflow(
                f"The conversation is too long for {model} ({cause}). Shorten it, or use a larger model."
            )
        if self.passing:
            tries = f"{attempts} attempts" if attempts > 1 else "1 attempt"
            if self.retry_after:
                fix = f"Try again in {math.ceil(self.retry_after)} s."
            elif self.status:
                fix = "Try again in a few minutes."
            else:
                fix = "Check the API base URL and the network, then try again."
            unavailable = ModelUnavailable(f"The model {model} gave no answer in {tries} ({cause}). {fix}")
            unavailable.retry_after = self.retry_after
            return unavailable
        if self.no_credit:
            fix = "Add credit or raise the budget with the provider."
        elif self.status in (401, 403):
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
