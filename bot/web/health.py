"""What `/healthz` and the connection's metric say: whether a mention could be taken and answered just now."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass
class Health:
    database_problem: Callable[[], str | None]
    token_is_refused: Callable[[], bool]
    socket_is_open: Callable[[], bool] = lambda: True  # there is none when events come over HTTP

    def slack_problem(self) -> str | None:
        if not self.socket_is_open():
            return "The Socket Mode connection to Slack is down, so no mention or click arrives."
        return (
            "Slack refuses SLACK_BOT_TOKEN, so nothing can be answered." if self.token_is_refused() else None
        )

    def problem(self) -> str | None:
        return self.database_problem() or self.slack_problem()
