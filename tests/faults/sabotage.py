"""Breaks the bot on purpose, from outside, to show that the judge would notice."""

from bot.slack.delivery import Delivery
from bot.tools.comment import PostComment
from bot.tools.publish.pull_request import OpenPullRequest
from bot.tools.publish.push import PushBranch
from bot.tools.upload import SendFile


def remove_look_ups():
    async def find_nothing(*_):
        return None

    PushBranch.find = OpenPullRequest.find = PostComment.find = SendFile.find = find_nothing
    Delivery._find = find_nothing
