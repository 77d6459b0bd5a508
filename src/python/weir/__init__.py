"""Run Python functions in a Weir pool, as with concurrent.futures.ProcessPoolExecutor."""

from ._core import VERSION as __version__
from ._errors import TaskError, TaskTimedOut, WeirError, WorkerCrashed
from ._executor import Executor

__all__ = ["Executor", "TaskError", "TaskTimedOut", "WeirError", "WorkerCrashed", "__version__"]
