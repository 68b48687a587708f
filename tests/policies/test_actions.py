import json

import pytest

from policies import actions, as_json, digest, from_json


@pytest.mark.parametrize(
    "action",
    [
        actions.Bash("ls", "/workspace"),
        actions.Network(("a.example", "b.example")),
        actions.Push("acme/app", "sayso/x", None, "abc"),
        actions.CloudSandbox("daytona", "box", "create"),
    ],
)
def test_an_action_survives_storage_with_its_digest(action):
    restored = from_json(json.loads(json.dumps(as_json(action))))
    assert restored == action
    assert digest(restored) == digest(action)


@pytest.mark.parametrize("data", [{}, {"kind": "teleport"}, {"kind": "bash"}, {"kind": "unshare", "x": 1}])
def test_anything_else_is_refused(data):
    with pytest.raises(ValueError, match="action"):
        from_json(data)
