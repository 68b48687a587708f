"""Untidy repositories and strict settings: what the card and the model are told must be what happened."""

import pytest

from bot.demo.standins.github import Entry
from bot.tools.guides import MOST_IN_ADVANCE
from tests.end_to_end.guards import bash, configure_repo
from tests.world import FIX, PUBLISH, SHARED_CHANNEL, call

pytestmark = pytest.mark.thorough

LONG = call("bash", command="seq 100 >numbers.txt")


def heard(world):
    """All that the model has been told."""
    request = world.model.requests[-1]
    return "\n".join([request.system, *(seen.text for seen in request.messages)])


async def test_an_untidy_repository_is_published_as_a_careful_person_would_and_all_are_told(world):
    library, closed = await world.add_repository("acme/lib", {"lib.txt": "from the library\n"}), "acme/closed"
    secret = await world.github.add_repository(closed, {"secret.txt": "not for the requester\n"})
    modules = "".join(f'[submodule "{n}"]\n\tpath = {n}\n\turl = ../{n}.git\n' for n in ("lib", "closed"))
    guides = {f"part{n}/AGENTS.md": f"Rule of part {n}.\n" for n in range(MOST_IN_ADVANCE + 2)}
    links = {"lib": Entry(await library.head(), "160000"), "closed": Entry(await secret.head(), "160000")}
    await world.repo.commit({".gitmodules": modules, **links, **guides})
    message = "Fix add\n\nCo-authored-by: Sam <sam@example.com>"
    steps = (
        call("bash", command="cat lib/lib.txt; ls closed; python3 -m venv --without-pip venv"),
        call("write", path="part9/new.txt", content="new\n"),
        call("read", path="part9/new.txt"),
        call("publish", title="Fix add", message=message),
    )
    thread = await world.mention("fix add", *steps, "Fixed.")
    card = await thread.approve()
    await thread.reply()

    told = heard(world)
    assert "from the library" in told and "secret.txt" not in told
    assert "`closed` is an empty folder" in told and f"no read access to {closed}" in told
    assert [told.count(f"Rule of part {number}.") for number in (0, 8, 9)] == [1, 0, 1]
    assert "Left out as generated: `venv/`" in told and "venv/" in card.content
    pull = world.repo.pull(1)
    assert await world.repo.git("diff", "--name-only", f"main...{pull.head}") == "part9/new.txt"
    trailers = await world.repo.git("log", "-1", "--format=%(trailers:keyonly)", pull.head)
    assert trailers.split() == ["Co-authored-by", "Requested-by", "Slack-Thread"]


async def test_a_second_fix_mints_only_write_tokens_and_ci_and_wording_are_reported_truly(world):
    thread = await world.mention("fix add", FIX, PUBLISH, "Fixed.")
    await thread.approve()
    await thread.reply()
    assert world.github.delays.refused
    before = len(world.github.tokens)
    second = await world.mention("count", LONG, call("publish", title="Count"), "Counted.")
    card = await second.approve()
    await second.reply()
    assert [token.can_write for token in world.github.tokens[before:]] == [True, True]
    assert second.files[0].json()["permalink"] in str(card.blocks)

    pull = world.repo.pull(1)
    await world.repo.add_check(pull.head, "lint", "success")
    await world.repo.add_status(pull.head, "ci/jenkins", url="https://ci.example/7")
    again = call("publish", title="Another title", body="Other words.")
    await thread.mention("mend it", call("ci_logs"), call("bash", command="touch more"), again, "Mended.")
    await thread.approve()
    await thread.reply()
    assert "1 failed" in heard(world) and "ci/jenkins: failure https://ci.example/7" in heard(world)
    assert pull.title == "Fix add" and "title and description are unchanged" in heard(world)

    del world.github.app.permissions["statuses"]
    await thread.mention("and now", call("ci_logs"), "I cannot tell.")
    await thread.reply()
    result = world.model.requests[-1].last.text
    assert "0 failed" not in result and "`statuses: read`" in result


async def test_the_publish_button_keeps_the_last_proposed_wording_past_another_question(world):
    proposed = call("publish", title="Fix add", body="Adds, as it should.", message="Make add add")
    thread = await world.mention("fix add", FIX, proposed, "Not published.")
    await thread.click(await thread.card(), "deny")
    await thread.reply()
    await thread.mention("what is the time", "It is noon.")
    await thread.click(await thread.reply(), "publish")
    await thread.approve()
    await thread.reply()
    pull = world.repo.pull(1)
    assert pull.title == "Fix add" and pull.body.startswith("Adds, as it should.") and "noon" not in pull.body
    assert await world.repo.git("log", "-1", "--format=%s", pull.head) == "Make add add"


async def test_the_wording_outlasts_a_push_with_no_pull_request_and_a_question(world):
    thread = await world.mention("fix add", FIX, call("publish", title="Fix add", body="Adds."), "Pushed.")
    await thread.click(await thread.card(), "approve_push")
    await thread.reply()
    await thread.mention("what is the time", "It is noon.")
    await thread.click(await thread.reply(), "publish")
    await thread.approve()
    await thread.reply()
    pull = world.repo.pull(1)
    assert pull.title == "Fix add" and pull.body.startswith("Adds.") and "noon" not in pull.body


async def test_the_footer_counts_a_resolved_conflict_as_the_denied_card_did(world):
    thread = await world.mention("add notes", bash("echo ours >notes"), PUBLISH, "Added.")
    await thread.approve()
    await thread.reply()
    await world.repo.commit({"notes": "one\ntwo\n"}, branch=world.repo.pull(1).head)
    await thread.mention("go on", bash("echo mine >notes"), "Edited.")
    await thread.reply()
    await world.repo.commit({"notes": "theirs\n"}, branch=world.repo.pull(1).head)
    await thread.mention("resolve it", bash("printf 'theirs\\nmine\\n' >notes"), PUBLISH, "Not published.")
    await thread.click(card := await thread.card(), "deny")
    assert "Not published: 1 file, +1 −0" in (await thread.reply()).content
    assert "1 file, +1 −0" in card.content and "resolved merge conflicts in notes" in card.content


@pytest.mark.world(config="policy.standing_preferences = true")
async def test_a_publish_with_no_card_still_says_what_it_left_out(world):
    for command in ("auto push on", "auto pr on"):
        await (await world.mention(command)).reply()
    clutter = bash("mkdir node_modules; touch node_modules/a.js .env; git init -q inner; touch inner/a")
    thread = await world.mention("fix add", FIX, clutter, PUBLISH, "Fixed.")
    reply = await thread.reply()
    assert thread.cards == [] and f"<{world.repo.pull(1).url}>" in str(reply.blocks)
    for name in ("`node_modules/`", "`.env`", "`inner/`"):
        assert name in reply.content and name in world.model.requests[-1].last.text


async def test_a_thread_that_moves_to_another_repository_gets_its_guides_at_once(world):
    await world.add_repository("acme/lib", {"AGENTS.md": "Use tabs.\n", "src/CLAUDE.md": "No globals.\n"})
    thread = await world.mention("look", call("checkout", target="main", repo="acme/lib"), "Looked.")
    await thread.reply()
    assert "Use tabs." in heard(world) and "No globals." in heard(world)


async def test_a_strict_repository_and_workspace_are_explained_before_the_click_and_the_work_goes_on(world):
    world.slack.uploads_enabled = False
    world.repo.add_ruleset("main", "required_signatures")
    await world.repo.move_branch("sayso", await world.repo.head())
    thread = await world.mention("count", LONG, call("publish", title="Count"), "I could not.")
    await thread.reply()
    assert (
        thread.cards == [] and "has a branch named `sayso`" in thread.text and "branch_prefix" in thread.text
    )

    configure_repo(world, branch_prefix="bots/")
    await world.restart()
    await thread.mention("again", call("publish", title="Count"), "Published.")
    card = await thread.card()
    assert "takes only signed commits" in card.content and "file_uploads_disabled" in card.content
    assert "+100" in "".join(await thread.read(card))
    await thread.click(card, "approve")
    await thread.reply()
    assert world.repo.pull(1).head.startswith("bots/")


@pytest.mark.world(start=False, check=False)
async def test_doctor_passes_an_older_app_and_says_what_it_would_gain_and_who_can_link(world):
    app = world.github.app
    app.permissions = {"metadata": "read", "checks": "read", "actions": "read"}
    app.permissions |= {"contents": "write", "pull_requests": "write"}
    app.owner, app.owner_type = "requester", "User"
    world.repo.add_ruleset("main", "required_signatures")
    world.configure({"channels": {SHARED_CHANNEL: None}})
    await world.repo.move_branch("sayso", await world.repo.head())
    configure_repo(world, branch_prefix="bots/")
    ready = call("report_ready", ready=True)
    world.model.script = lambda request: ready if "report_ready" in request.last.text else "Ready."
    doctor = await world.sayso("doctor", "--skip-setup")
    assert doctor.returncode == 0, doctor.stdout
    said = " ".join(doctor.stdout.split())
    for words in ("with statuses: read, it could see", "only requester link", "`main` takes only signed"):
        assert words in said
