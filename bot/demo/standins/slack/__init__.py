"""A strict stand-in for Slack: the Web API, files, and events over Socket Mode or signed HTTP."""

from bot.demo.standins.slack.delivery import Delivery
from bot.demo.standins.slack.records import Channel, File, Message, Ping, User
from bot.demo.standins.slack.standin import SlackStandin

__all__ = ["Channel", "Delivery", "File", "Message", "Ping", "SlackStandin", "User"]
