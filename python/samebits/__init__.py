"""Record a PyTorch training, and find out where and why two runs part.

A script needs none of this: `samebits record -o a.db -- python train.py` records it as it is. In a notebook:

    with samebits.record("a.db"):
        train()
    samebits.diff("a.db", "b.db")
"""

from . import _api
from ._api import diff, log_config, record, start, step, stop
from ._errors import Error, NotExact
from ._verdict import Verdict

__all__ = ["Error", "NotExact", "Verdict", "diff", "log_config", "record", "start", "step", "stop"]


def __getattr__(name: str) -> str:
    if name != "__version__":
        raise AttributeError(f"module 'samebits' has no attribute '{name}'")
    return _api.version()
