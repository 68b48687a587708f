"""`[triggers.NAME]`: a run that starts on a schedule, or on another bot's message."""

import hashlib
import re
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Self
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter
from pydantic import AfterValidator, Field, model_validator

from bot.config import values as v
from bot.config.section import Section


def _cron(text: str) -> str:
    line = " ".join(text.split())
    is_random = re.search(r"(?i)\br\b", line)  # croniter draws another time for `R` at each reading
    # A sixth field is read in two different ways.
    if (len(line.split()) == 5 or line.startswith("@")) and not is_random:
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
    places = sorted(zone for zone in zones if "gmt" not in zone)  # Etc/GMT+2 is two hours behind GMT
    guess = next((zone for zone in places if zone.endswith(f"/{typed}")), None) or v.closest(
        typed, places, 0.8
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

    def last_due(self, now: float) -> float:
        """The schedule's latest time before `now`.

        When the clocks go back, a time of day that comes twice counts the first time, as it does in cron.
        """
        zone, times = ZoneInfo(self.timezone), croniter(self.schedule or "")
        due = times.get_prev(float, datetime.fromtimestamp(now, zone))
        is_hourly = times.expanded[1] == ["*"]
        return due if is_hourly else datetime.fromtimestamp(due, zone).replace(fold=0).timestamp()


def one_for_each_alert(triggers: dict[str, Trigger]) -> dict[str, Trigger]:
    """An alert has one thread, so a second trigger for it would never run."""
    first: dict[tuple[str, str], str] = {}
    for name, trigger in triggers.items():
        if (
            trigger.from_bot
            and (other := first.setdefault((trigger.channel, trigger.from_bot), name)) != name
        ):
            raise ValueError(
                f"has both {other} and {name} for alerts from {trigger.from_bot} in {trigger.channel}. "
                "Keep one, and join their prompts"
            )
    return triggers
