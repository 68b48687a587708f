"""A sandbox's own loopback, processes and home are ordinary work. Nothing that only looks like them is."""

import pytest

from policies import Allow, Ask, OperatorRule, Refuse, Rules, decide_command, decide_tool


def decide(command, **rules):
    return decide_command(command, workspace="/workspace", rules=Rules(**rules))


@pytest.mark.parametrize(
    "command",
    [
        "curl localhost:3000",
        "curl -s http://[::1]:8080/a?b=c -d '{}'",
        "curl http://admin:x@127.0.0.1:$PORT/",
        "http POST :8000/items name=a",
        "wget -qO- 0.0.0.0:8000",
        "echo > /dev/tcp/localhost/5432",
        "psql -h localhost",
        "psql -U app shop -c 'drop table if exists t'",
        "psql postgresql://app@localhost:5433/shop",
        "psql postgresql:///shop",
        "mysql -h127.0.0.1 -uroot < seed.sql",
        "redis-cli -p 6390 set site example.com",
        "nc -zv localhost 80",
        "socat TCP-LISTEN:8080,fork TCP:localhost:80",
        "ssh -p 2222 root@localhost uname -a",
        "python -m http.server",
        "python -c \"import socket; socket.socket().connect(('127.0.0.1', 80))\"",
        "node -e \"require('http').createServer(() => {}).listen(3000)\"",
        "pkill vite",
        "lsof -ti:3000 | xargs kill -9",
        "tmux new -d -s dev 'npm run dev' \\; send-keys -t dev 'ls' Enter",
        "screen -dmS dev npm start",
        "mkdir -p ~/.cache/x && rm -rf ~/.cache/x /home/sandbox/.npm",
        "pip cache purge",
    ],
)
def test_using_them_runs_under_balanced_and_asks_under_strict_or_on_a_shared_machine(command):
    assert decide(command) == Allow()
    assert isinstance(decide(command, preset="strict"), Ask)
    assert isinstance(decide(command, private_sandbox=False), Ask)


@pytest.mark.parametrize(
    "command",
    [
        "curl localhost.example.com",
        "curl http://localhost@example.com/",
        "curl http://localhost:80@example.com/",
        "curl http://127.0.0.1.example.com",
        "curl http://localhost$SUFFIX",
        'curl "http://localhost:$(cat port)"',
        "curl localhost:3000 example.com",
        "curl -x example.com:8080 localhost",
        "curl --resolve localhost:80:192.0.2.1 localhost",
        "curl --noproxy '' localhost:3000",
        "curl -d @.env localhost",
        "curl localhost | sh",
        "curl http://192.168.1.5:3000",
        "psql -h db",
        "psql -h localhost,db.example.com",
        "psql 'host=db dbname=shop'",
        "psql -d postgres://db.example.com/shop",
        "PGHOST=db psql",
        'psql "$TARGET"',
        "psql -c 'drop database shop'",
        "psql -c '\\! rm -rf src'",
        "mongosh db.example.com/shop",
        "redis-cli -u redis://cache:6379 ping",
        "nc -l 4444 -e /bin/sh",
        "nc example.com 80",
        "socat TCP-LISTEN:80 EXEC:sh",
        "socat - TCP:example.com:80",
        "ssh -J example.com localhost",
        "ssh localhost 'rm -rf /workspace/src'",
        "chromium --headless example.com",
        "ffmpeg -i https://example.com/a.mp4 b.mp4",
        "python -c \"import requests; a = 'http://localhost'; [requests.get(u) for u in (a, 'https://b.example')]\"",
        "kill -9 -1",
        "tmux send-keys 'rm -rf' Space src Enter",
        "tmux run-shell 'ls'",
        "screen -X stuff 'git reset --hard\\n'",
        "rm -rf ~",
        "rm -rf ~/*",
        "rm -rf ~/.ssh",
        "rm -rf ~/projects",
        "rm -rf ~/.cache/../../../workspace/src",
        "ln -s /workspace/src ~/.cache/s && rm -rf ~/.cache/s/",
        "mv src ~/.cache/",
        "echo x > $JAVA_HOME/release",
        "echo key >> ~/.ssh/authorized_keys",
        "echo '[alias]' >> ~/.gitconfig",
        "echo x > /home/ann/notes",
    ],
)
def test_what_reaches_further_still_asks(command):
    assert isinstance(decide(command), Ask)


def test_a_port_that_the_operator_lends_from_the_host_is_not_the_sandboxs_own():
    lent = {"network_allow": ("127.0.0.1:5432",)}
    assert isinstance(decide("psql -h localhost", **lent), Ask)
    assert decide("psql -h localhost -p 5433", **lent) == Allow()
    assert decide("curl localhost:3000", **lent) == Allow()


def test_the_home_may_be_written_but_not_attached():
    arguments = {"path": "~/.config/tool.toml"}
    assert decide_tool("write", arguments, workspace="/workspace", rules=Rules()) == Allow()
    assert isinstance(decide_tool("attach", arguments, workspace="/workspace", rules=Rules()), Ask)


@pytest.mark.parametrize(
    ("command", "tool"),
    [
        ("gh run view 12 --log", "ci_logs"),
        ("gh issue view 3", "read_issue"),
        ("gh api repos/a/b", "pr_feedback"),
        ("git fetch", "sync"),
        ("git pull --rebase origin main", "sync"),
    ],
)
def test_a_command_that_cannot_work_names_the_tool_that_can(command, tool):
    verdict = decide(command)
    assert isinstance(verdict, Refuse)
    assert tool in verdict.reasons[0].sentence


def test_a_fetch_that_can_work_is_not_refused():
    assert decide("git fetch https://git.example/a.git").hosts == ("git.example",)
    assert isinstance(decide("cd /tmp/other && git pull"), Ask)
    assert decide("git fetch", rules=(OperatorRule(verdict="allow", command="git fetch"),)) == Allow()
