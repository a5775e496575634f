"""The result of `samebits.diff`."""

from __future__ import annotations

from typing import Any


class Verdict:
    """Displays as the command's text. `json` is what `diff --json` prints; the attributes are its main keys."""

    def __init__(self, json: dict[str, Any], text: str) -> None:
        self.json = json
        self._text = text.rstrip("\n")

    @property
    def verdict(self) -> str:
        """One of "identical", "diverged" and "incomplete"."""
        return str(self.json["verdict"])

    @property
    def identical(self) -> bool:
        return self.verdict == "identical"

    @property
    def steps_compared(self) -> int:
        return int(self.json["steps_compared"])

    @property
    def findings(self) -> list[dict[str, Any]]:
        return list(self.json["findings"])

    def __bool__(self) -> bool:
        # Either meaning would be read as the other, and `assert diff(a, b)` must not pass for runs that differ.
        raise TypeError("a verdict is neither true nor false; test its .identical")

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(self._text)}</pre>"
