"""mini-swe-agent, for as many steps as the argument says: no sandbox, gate or database."""

import os
import sys
import types

import litellm

# It reaches for a module that this litellm loads only on demand.
litellm.cost_calculator = types.SimpleNamespace(completion_cost=litellm.completion_cost)

from minisweagent.agents.default import DefaultAgent  # noqa: E402
from minisweagent.environments.local import LocalEnvironment  # noqa: E402
from minisweagent.models import get_model  # noqa: E402

DefaultAgent(
    get_model(os.environ["SAYSO_MODEL"], {"model_class": sys.argv[2]}),
    LocalEnvironment(),
    system_template="You are a coding agent.",
    instance_template="Run true.",
    step_limit=int(sys.argv[1]),
    cost_limit=0,
).run("Run true.")
