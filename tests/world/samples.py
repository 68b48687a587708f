"""The sample people, channels and repository that every world starts with."""

from bot.demo.standins.model import call

REQUESTER = "U0REQUESTER"  # may write to the repository
COLLEAGUE = "U0COLLEAGUE"  # may write to it too
BYSTANDER = "U0BYSTANDER"  # may read it
STRANGER = "U0STRANGER"  # has a GitHub login, but no access
GUEST = "U0GUEST"  # a Slack guest with no GitHub login
OUTSIDER = "U0OUTSIDER"  # from another company
MONITOR = "U0MONITOR"  # another bot, which posts alerts

LOGINS = {REQUESTER: "requester", COLLEAGUE: "colleague", BYSTANDER: "bystander", STRANGER: "stranger"}
ROLES = {REQUESTER: "write", COLLEAGUE: "write", BYSTANDER: "read", STRANGER: "none"}

CHANNEL = "C0DEV"  # its default repository is REPO
NO_REPO_CHANNEL = "C0FILES"
SHARED_CHANNEL = "C0SHARED"  # shared with the outsider's company; its default is REPO too

REPO = "acme/app"
FILES = {
    ".gitignore": "__pycache__/\n",
    "README.md": "# A sample project\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": (
        "import unittest\n\nfrom calc import add\n\n\nclass AddTest(unittest.TestCase):\n"
        "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n"
    ),
}

FIX = call("edit", path="calc.py", old_string="a - b", new_string="a + b")
RUN_TESTS = call("bash", command="python3 -m unittest")
PUBLISH = call("publish", title="Fix add")


async def populate(slack, github, files):
    """Returns the repository."""
    for user, login in LOGINS.items():
        slack.add_user(user, login.capitalize())
    slack.add_user(GUEST, "Guest", guest=True)
    slack.add_user(OUTSIDER, "Outsider", external=True)
    slack.add_user(MONITOR, "Monitor", bot=True)
    slack.add_channel(CHANNEL, "dev")
    slack.add_channel(NO_REPO_CHANNEL, "files")
    slack.add_channel(SHARED_CHANNEL, "partners", external=True)
    return await add_repository(github, REPO, files)


async def add_repository(github, name, files, **options):
    repo = await github.add_repository(name, files, **options)
    for user, role in ROLES.items():
        repo.set_access(LOGINS[user], role)
    return repo
