"""`[triggers.NAME]`: a run that starts on a schedule, or on another bot's message."""

import hashlib
from contextlib import suppress
from typing import Annotated, Self
from zoneinfo import available_timezones

from croniter import CroniterError, croniter
from pydantic import AfterValidator, Field, model_validator

from bot.config import values as v
from bot.config.section import Section


def _cron(text: str) -> str:
    line = " ".join(text.split())
    if len(line.split()) == 5 or line.startswith("@"):  # a sixth field is read in two different ways
        with suppress(CroniterError):
            croniter(line).get_next()
            return line
    raise ValueError(
        f'is "{line[:80]}", which is not a cron line, or names a date that never comes. '
        'Write minute, hour, day, month and weekday: "0 6 * * 1" is 06:00 on Mondays'
    )


def _time_zone(text: str) -> str:
    zones = {zone.lower(): zone for zone in available_timezones()}
    typed = text.lower().replace(" ", "_")
    if typed in zones:
        return zones[typed]
    guess = next((zone for zone in sorted(zones) if zone.endswith(f"/{typed}")), None) or v.closest(
        typed, zones, 0.8
    )
    advice = f'Did you mean "{zones[guess]}"?' if guess else 'Write one such as "Europe/Berlin"'
    raise ValueError(f'is "{text[:80]}", which is not a time zone. {advice}')


def _channel(text: str) -> str:
    try:
        return v.parse_channel(text)
    except ValueError as error:
        raise ValueError(f'is "{text[:80]}", but {error}') from None


class Trigger(Section):
    schedule: Annotated[str, AfterValidator(_cron)] | None = None
    timezone: Annotated[str, AfterValidator(_time_zone)] = "UTC"
    from_bot: Annotated[str, AfterValidator(v.parse_bot)] | None = None
    channel: Annotated[str, AfterValidator(_channel)]
    owner: v.UserId
    prompt: Annotated[str, v.matching(r"(?s).+", "is empty. Write what the run should do")]
    max_per_hour: int = Field(default=5, ge=1)

    @model_validator(mode="after")
    def _one_cause(self) -> Self:
        if bool(self.schedule) == bool(self.from_bot):
            raise ValueError("needs either schedule or from_bot")
        return self

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def cause(self) -> str:
        return f"at {self.schedule} ({self.timezone})" if self.schedule else f"on alerts from {self.from_bot}"
