"""Speaks to `samebits record` as a training process would, with no torch; see capture/pytorch/message.h."""

import json
import os
import socket
import struct

ASKED = json.loads(os.environ["SAMEBITS_RECORD"])


class Sender:
    def __init__(self, pid=None, rank=0, ranks=1):
        self.rank, self.ranks, self.step = rank, ranks, 0
        self.socket = socket.socket(socket.AF_UNIX)
        folder, name = os.path.split(os.environ["SAMEBITS_SOCKET"])
        self.socket.connect(f"/proc/self/fd/{os.open(folder, os.O_RDONLY)}/{name}")
        self.send(kind="hello", pid=pid or os.getpid(), parent=1)
        self.first_step, _ = self.answer()

    def answer(self):
        return struct.unpack("qq", self.socket.recv(16, socket.MSG_WAITALL))

    def send(self, data=b"", ops=(), **head):
        if ops:
            words = "".join(f"{word}\0" for op in ops for word in (*op, "")).encode()
            head, data = {"op_bytes": len(words), **head}, words + data
        text = json.dumps(head).encode()
        self.socket.sendall(struct.pack("II", len(text), len(data)) + text + data)

    def train(self, steps, loss=1.0, ops=1, settings="", data=b"", inputs=0):
        (bits,) = struct.unpack("q", struct.pack("d", loss))
        rows = [["forward", "aten::add", "model", "train.py:1", "", "", f"t{n}", "float32[1]"] for n in range(ops)]
        for _ in range(steps):
            record = {"hashes": [self.step] * 8, "loss": bits, "lr": 0, "samples": 4, "settings": settings}
            record["hashes"][1] += inputs
            head = {"rank": self.rank, "ranks": self.ranks, "step": self.step, "ops": rows, "record": record}
            self.send(os.urandom(88 * ops) + data, kind="stretch", **head)
            self.step += 1
        return self

    def describe(self, **environment):
        self.send(kind="facts", environment=[[key, value, "machine"] for key, value in environment.items()])
        return self

    def may_go_on(self):
        self.send(kind="ask")
        return self.step < self.answer()[1]

    def end(self, failure="", weights=""):
        self.send(kind="stretch", rank=self.rank, ranks=self.ranks, step=self.step, ops=[])
        self.send(kind="end", failure=failure, weights_sha256=weights)
        self.socket.close()
