"""What the `record` command tells the processes that it starts. cli/recorder.c sets these variables."""

from __future__ import annotations

import json
from collections.abc import Mapping

VARIABLES = ("SAMEBITS_RECORD", "SAMEBITS_SOCKET", "SAMEBITS_STEM", "SAMEBITS_HOME", "PYTHONPATH")


class Options:
    def __init__(self, variables: Mapping[str, str]) -> None:
        settings = json.loads(variables["SAMEBITS_RECORD"])
        self.socket = variables["SAMEBITS_SOCKET"]
        self.stem = variables["SAMEBITS_STEM"]
        self.detail: str = settings["detail"]
        self.most_steps: int = settings["steps"]
        self.is_rerun: bool = settings["rerun"]  # by `check`, `vary` or `noise`; `most_steps` may then fall
        self.nudge: int = settings["nudge"]
        self.mode: str = settings["mode"]  # "native", "exact" or "exact=warn"
        self.change = variables.get("SAMEBITS_CHANGE", "")  # by `vary`
        self.dumps = [(int(step), name) for step, _, name in (dump.partition(":") for dump in settings["dumps"])]
