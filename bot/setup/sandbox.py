"""Checks that really start a sandbox: its isolation, and each repository's `setup`."""

import asyncio
import secrets
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from agent.sandboxes import Sandbox, probe_isolation
from agent.sandboxes.budget.cgroups import delegated_cgroup
from agent.sandboxes.limits import MIB
from bot.chat.markup import visible
from bot.config import Policy, Settings
from bot.setup.checks import Check
from bot.workspace.backends import ISOLATED, LOCAL, kept_free, make_sandbox, registries_of
from bot.workspace.checkout import Checkout
from bot.workspace.egress import Egress
from github_ops import Reads, Repositories, check_git

_LAST_LINES = 10


@asynccontextmanager
async def _scratch_folder(settings: Settings) -> AsyncIterator[Path]:
    """Inside the home folder, so that it is on the disk that real workspaces will use."""
    settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = tempfile.TemporaryDirectory(prefix="doctor-", dir=settings.home)
    try:
        yield Path(folder.name)
    finally:
        await asyncio.to_thread(folder.cleanup)


@asynccontextmanager
async def _throwaway(
    settings: Settings, policy: Policy, folder: Path, egress: Egress, repo: str | None = None
) -> AsyncIterator[Sandbox]:
    name = f"sayso-doctor-{secrets.token_hex(4)}"  # a cloud sandbox is known by it
    sandbox = make_sandbox(settings.sandbox, folder / name, policy, repo=repo, egress=egress.proxy)
    try:
        await sandbox.start()
        yield sandbox
    finally:
        await sandbox.destroy()


async def check_git_version() -> list[Check]:
    return [Check("git", "ok", f"Version {await check_git()}.")]


async def check_sandbox(settings: Settings, policy: Policy) -> list[Check]:
    backend = settings.sandbox
    if backend == "host":
        detail = "host does not isolate: an approved command can read the bot's own secrets."
        return [Check("sandbox", "warning", detail, "Use SAYSO_SANDBOX=bubblewrap for real repositories.")]
    async with (
        _scratch_folder(settings) as folder,
        _throwaway(settings, policy, folder, Egress(lambda: ())) as sandbox,
    ):
        # The probe's only target is a listener of its own, on this machine's loopback.
        faults = " ".join(each.detail for each in await probe_isolation(sandbox) if not each.ok)
        if (await sandbox.exec("git --version")).exit_code:
            fix = "Install git in the sandbox's image, or under /usr for a local one."
            return [Check("sandbox", "failed", f"The {backend} sandbox has no git.", fix)]
    if not faults:
        detail = f"{backend} has no network, no privilege, no credential and none of this machine's files."
        return [Check("sandbox", "ok", detail)]
    if backend in ISOLATED:
        fix = "Look for a mount or variable under [sandbox] that explains it."
        return [Check("sandbox", "failed", f"{backend} starts, but does not isolate. {faults}", fix)]
    fix = "See docs/sandboxes.md. While its network is open, the strict preset applies."
    return [Check("sandbox", "warning", f"{backend} does not isolate fully. {faults}", fix)]


def check_budget(settings: Settings, policy: Policy) -> list[Check]:
    """Says what holds a local sandbox to its totals."""
    if settings.sandbox not in LOCAL:
        return []
    if settings.sandbox == "container":
        memory = "is watched, and capped by the container's cgroup"
    elif settings.sandbox == "bubblewrap" and delegated_cgroup():
        memory = "is enforced by a cgroup"
    else:
        memory = "is watched, since no cgroup is delegated to this process (deploy/sayso.service has one)"
    options, reserve = policy.sandbox, kept_free(settings.home)
    detail = (
        f"Memory ({options.max_total_memory_mb:,} MB) {memory}. Disk ({options.max_disk_mb:,} MB) is "
        f"watched, and {reserve // MIB} MB are kept free for the database."
    )
    return [Check("sandbox budget", "ok", detail)]


async def check_setup(settings: Settings, policy: Policy, repo: str) -> list[Check]:
    """Builds a workspace as a run would, and runs `setup` with the network that it would have."""
    name, rules = f"setup {repo}", policy.repo(repo)
    egress = Egress(lambda: policy.network.allow, lambda: registries_of(policy))
    timeout = policy.limits.command_timeout.total_seconds()
    async with (
        aclosing(settings.github_app()) as app,
        _scratch_folder(settings) as folder,
        _throwaway(settings, policy, folder, egress, repo) as sandbox,
    ):
        found = await Reads(app).repository(repo)
        checkout = Checkout(app, Repositories(folder), found.name, "doctor")
        await checkout.build(sandbox, await checkout.begin(found.default_branch, "sayso/doctor"))
        started = time.monotonic()
        with egress.opened(rules.setup_network, by_operator=True):
            result = await sandbox.exec(rules.setup or "", timeout=timeout)
        seconds = time.monotonic() - started
    if result.timed_out:
        fix = "Make it faster, or raise command_timeout under [limits]."
        return [Check(name, "failed", f"It was stopped after {seconds:.0f} s.", fix)]
    if not result.exit_code:
        return [Check(name, "ok", f"It ran in {seconds:.0f} s.")]
    if blocked := egress.take_blocked():
        fix = f'It could not reach {", ".join(blocked)}. Add that to setup_network under [repos."{repo}"].'
    elif result.exit_code == 127:
        fix = "A program is missing. Install it under /usr, or add it to mounts and PATH under [sandbox]."
    else:
        fix = f'Correct setup under [repos."{repo}"].'
    output = (result.stdout + result.stderr).decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
    lines = [f"It exited with {result.exit_code}.", *(visible(line[:300]) for line in output)]
    return [Check(name, "failed", "\n".join(lines), fix)]
