"""Breaks the bot on purpose, from outside, to show that the judge would notice."""

from bot.gate.kinds.comment import PostComment
from bot.gate.kinds.pull_request import OpenPullRequest
from bot.gate.kinds.push import PushBranch
from bot.gate.kinds.upload import SendFile
from bot.slack.delivery import Delivery


def remove_look_ups():
    async def find_nothing(*_):
        return None

    PushBranch.find = OpenPullRequest.find = PostComment.find = SendFile.find = find_nothing
    Delivery._find = find_nothing
