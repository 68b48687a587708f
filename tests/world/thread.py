"""One Slack thread, as the people in it see it."""

from tests.world.samples import REQUESTER


class Thread:
    """`card()`, `reply()` and their kin wait for the next such message that they have not yet returned."""

    def __init__(self, world, root):
        self.world = world
        self.root = root
        self.channel = root.channel
        self.ts = root.ts
        self.requester = REQUESTER if world.slack.users[root.user].bot else root.user
        self._returned = set()

    @property
    def messages(self):
        """What everyone sees."""
        return [each for each in self.world.slack.thread(self.channel, self.ts) if not each.recipient]

    @property
    def files(self):
        """The files that the bot has sent."""
        return [file for message in self.messages if message.from_bot for file in message.files]

    @property
    def cards(self):
        return self.posts("card")

    @property
    def replies(self):
        return self.posts("reply")

    @property
    def text(self):
        """All that the bot shows to everyone."""
        return "\n".join(message.content for message in self.messages if message.from_bot)

    def posts(self, kind):
        """The bot's messages of one kind: progress, card, reply, part, notice or share."""
        return [message for message in self.messages if message.kind == f"sayso_{kind}"]

    def privates(self, user=None):
        """The ephemeral messages in this thread for one person."""
        everything = self.world.slack.thread(self.channel, self.ts)
        return [message for message in everything if message.recipient == (user or self.requester)]

    async def say(self, text, user=None, **options):
        """Post without mentioning the bot. The options are those of `SlackStandin.say`."""
        return await self.world.slack.say(
            self.channel, user or self.requester, text, thread_ts=self.ts, **options
        )

    async def mention(self, text, *steps, user=None, **options):
        self.world.script(text, *steps)
        direct = self.world.slack.channels[self.channel].kind == "im"
        return await self.say(text if direct else f"<@{self.world.slack.bot_user}> {text}", user, **options)

    async def click(self, message, button, user=None, *, stale=False):
        """Returns once the bot has acknowledged the click. `stale` presses a button that has since gone."""
        delivery = await self.world.slack.click(message, button, user or self.requester, stale=stale)
        assert delivery.sent_at is not None, "No worker was connected to take the click."
        await self.world.until(lambda: delivery.acked, f"the click on {button} to be acknowledged")
        return delivery

    async def approve(self, user=None):
        """Approve the next card, and return it."""
        await self.click(card := await self.card(), "approve", user)
        return card

    async def read(self, card, button="review_diff", user=None):
        """The text of each page of the modal that a button opens."""
        user = user or self.requester
        modal, pages = await self._open(card, button, user), []
        while True:
            await self.world.until(lambda: modal.content not in ("Loading…", *pages[-1:]), "the next page")
            pages.append(modal.content)
            if "page_next" not in modal.buttons:
                return pages
            await self.world.slack.click_modal("page_next", user)

    async def request_changes(self, card, user, text, *steps):
        self.world.script(text, *steps)
        await self._open(card, "request_changes", user)
        await self.world.slack.submit_modal(user, text)

    async def _open(self, card, button, user):
        slack = self.world.slack
        slack.close_modal(user)
        slack.modals.trigger_lifetime = self.world.timeout  # a busy machine must not fail the test
        await self.click(card, button, user)
        return await self.world.until(lambda: slack.modals.open.get(user), f"the modal of {button}")

    async def decided(self, card):
        """Wait until a card has lost its decision buttons."""
        await self.world.until(lambda: "approve" not in card.buttons, f"{card!r} to be decided")
        return card

    async def shows(self, text, message=None):
        """Wait for words in one message, or in any of the bot's; return that message."""

        def showing():
            candidates = [message] if message else [each for each in self.messages if each.from_bot]
            return next((each for each in candidates if text in each.content), None)

        return await self.world.until(showing, f"{text!r} to be shown")

    async def shows_button(self, button, message):
        await self.world.until(lambda: button in message.buttons, f"{message!r} to offer {button}")
        return message

    async def card(self):
        return await self.next("card")

    async def reply(self):
        return await self.next("reply")

    async def notice(self):
        return await self.next("notice")

    async def progress(self):
        return await self.next("progress")

    async def private(self, user=None):
        return await self._next(
            lambda: self.privates(user), f"a private message for {user or self.requester}"
        )

    async def next(self, kind):
        return await self._next(lambda: self.posts(kind), f"a {kind}")

    async def _next(self, candidates, what):
        def unseen():
            return next((message for message in candidates() if message not in self._returned), None)

        message = await self.world.until(unseen, f"{what} in thread {self.ts}")
        self._returned.add(message)
        return message
