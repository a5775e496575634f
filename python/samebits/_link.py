"""The connection to the process that writes the run file. capture/pytorch/message.h describes the messages."""

from __future__ import annotations

import json
import os
import socket
import struct
from typing import Any

_PATIENCE = 300  # seconds; a writer that hangs must not hang the training for ever


class Link:
    def __init__(self, address: str) -> None:
        self._address = address
        self._socket: socket.socket | None = None
        self._closed = False
        self._is_sending = False  # it stays so if a message is cut short, since no other can follow that
        self._facts: dict[str, list[tuple[str, ...]]] = {}
        self._remarks: set[str] = set()
        self.speaker = ""  # goes before the names of this process's generators: "rank 1 "
        self.first_step = 0  # how many steps earlier processes made

    def connect(self) -> socket.socket:
        if self._closed:
            raise OSError("the recording has ended")
        if self._socket is None:
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(_PATIENCE)
            self._socket = connection
            folder = os.open(os.path.dirname(self._address), os.O_RDONLY)
            try:  # by way of the descriptor, since the address may be longer than a socket's can be
                connection.connect(f"/proc/self/fd/{folder}/{os.path.basename(self._address)}")
            finally:
                os.close(folder)
            self.first_step, _ = self._ask({"kind": "hello", "pid": os.getpid(), "parent": os.getppid()})
        return self._socket

    def ask_when_to_stop(self) -> int:
        return self._ask({"kind": "ask"})[1]

    def close(self, for_good: bool = False) -> None:
        self._closed |= for_good
        if self._socket is not None:
            self._socket.close()
        self._socket, self._is_sending = None, False

    def state(self, table: str, *row: str) -> None:
        """Queues a row for "run", "config", "environment", "seeds" or "kernels"."""
        self._facts.setdefault(table, []).append(row)

    def warn(self, text: str) -> None:
        self._remark(text, "warning")

    def admit(self, text: str) -> None:
        """Of something that was not seen, or not left alone."""
        self._remark(text, "coverage")

    def flush(self) -> None:
        if self._facts:
            facts, self._facts = self._facts, {}
            facts["seeds"] = [(self.speaker + name, *rest) for name, *rest in facts.get("seeds", ())]
            self._send({"kind": "facts", **facts})

    def forget(self) -> None:
        self._facts = {}

    def send(self, head: dict[str, Any], data: bytes = b"") -> None:
        self._send(head, data)
        self.flush()

    def _remark(self, text: str, kind: str) -> None:
        if text not in self._remarks and len(self._remarks) < 50:
            self._remarks.add(text)
            self.state("remarks", text, kind)

    def _ask(self, head: dict[str, Any]) -> tuple[int, ...]:
        self._send(head)
        return struct.unpack("qq", self.connect().recv(16, socket.MSG_WAITALL))

    def _send(self, head: dict[str, Any], data: bytes = b"") -> None:
        text = json.dumps(head, ensure_ascii=False, check_circular=False, separators=(",", ":")).encode(
            errors="replace"
        )
        connection = self.connect()
        if self._is_sending:
            raise OSError("a message to the writer was cut short")
        self._is_sending = True
        connection.sendall(struct.pack("II", len(text), len(data)) + text + data, socket.MSG_NOSIGNAL)
        self._is_sending = False
