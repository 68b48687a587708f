"""The tasks, in the order in which they run."""

from typing import Any

from benchmarks.financial.task import Task
from benchmarks.financial.tasks import chart, model, recharts

TASKS: tuple[Task[Any], ...] = (chart.TASK, recharts.TASK, model.TASK)
