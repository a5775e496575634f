"""Usage: samebits record -- played.py CHANGE

Plays a PyTorch training with one op of each kind that a verdict tells apart, and needs no torch. Each hash follows from
those of its op's inputs, so a change has its consequences.
"""

import hashlib
import struct
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

from fake_recorder import Sender

CHANGE = sys.argv[1]
STEPS = 3
VIA = "~via=cpu,threads,blas ~threads=" + ("2" if CHANGE == "kernel" else "1")


def hashed(*parts):
    return struct.unpack("q", hashlib.sha256(repr(parts).encode()).digest()[:8])[0]


def bits(real):
    return struct.unpack("q", struct.pack("d", real))[0]


def program(step):
    """Phase, op, place, inputs, arguments, and the output's name and shape."""
    if step == 0:
        yield "setup", "seed", "torch", "", f"seed={int(CHANGE == 'seed')}", "g", "generator torch"
        yield "setup", "unwritten", "", "", "", "e", "float32[2]"
        yield "setup", "aten::uniform_", "net.fc", "e g", "from=0 to=1", "u", "float32[2]"
        yield "setup", "parameter", "net.fc.weight", "u", "", "w", "float32[2]"
    else:
        yield "data", "carried", "torch", "", "", "g", "generator torch"
        yield "forward", "carried", "net.fc.weight", "", "", "w", "float32[2]"
    if CHANGE == "draw" and step == 1:
        yield "data", "aten::rand", "", "g", "size=[1]", "g", "generator torch"
    yield "data", "sampler", "DataLoader", "", "~sampler=RandomSampler ~num_workers=0", "s", "samples[2]"
    yield "data", "batch", "DataLoader", "s", "~batch_size=2", "x", "float32[2,2]"
    yield "forward", "aten::linear", "net.fc", "x w", VIA, "y", "float16[2]" if CHANGE == "dtype" else "float32[2]"
    if CHANGE == "op":
        yield "forward", "aten::relu", "net.act", "y", "", "y", "float32[2]"
    yield "forward", "aten::dropout", "net.drop", "y g", "p=0.25 train=True", "z", "float32[2]"
    yield "forward", "item", "", "z", "", "n", "float32[]"
    yield "backward", "aten::mm", "net.fc", "z x", f"~of=aten::linear {VIA}", "d", "float32[2]"
    yield "optimizer", "aten::add_", "net.fc.weight", "w d", "alpha=-0.1 ~of=optimizer", "w", "float32[2]"
    yield "optimizer", "weight", "net.fc.weight", "w", "", "kept", "float32[2]"


def play(sender, step, values):
    samples = [hashed(step + (CHANGE == "order"), place) for place in range(2)]
    roots = {"sampler": samples, "batch": CHANGE == "content", "aten::linear": CHANGE in ("kernel", "race")}
    ops, prints = [], b""
    for phase, op, place, inputs, arguments, name, shape in program(step):
        if op != "carried":
            words = [word for word in arguments.split() if word[0] != "~"]
            values[name] = hashed(op, words, shape, roots.get(op), [values[source] for source in inputs.split()])
        ops.append([phase, op, place, "train.py:1", inputs, arguments, name, shape])
        prints += struct.pack("qq9d", values[name], 0, *[1 + values[name] % 99 * 1e-8] * 9)
    loss = bits(1 + values["z"] % 99 / 999)
    record = {"hashes": [values[name] for name in "sxedwe"] + [0, values["g"]], "loss": loss, "lr": bits(0.1)}
    record |= {"samples": 2, "settings": f"optimizer=SGD momentum={int(CHANGE == 'content')} ~mode=train"}
    record |= {"losses": {"box": loss}, "metrics": {"accuracy": ["subject", loss]}}
    data = prints + struct.pack("4q", *samples, step, values["w"])
    head = {"rank": 0, "ranks": 1, "step": step, "samples": 2, "names": f"{step}\n9\n", "sketched": True}
    sender.send(data, ops, kind="stretch", record=record, **head)
    sender.step += 1


def main():
    sender, values = Sender(pid=1), {}
    sender.send(
        kind="facts",
        config=[["args.lr", "0.1", ""], ["args.change", CHANGE, ""]],
        environment=[["torch", "2.1", "kernels"], ["env.OMP_NUM_THREADS", VIA[-1], "kernels threads"]],
        seeds=[["torch", str(int(CHANGE == "seed")), "seeded at train.py:1"]],
        remarks=[["a generator has no seed", "warning"]],
        kernels=[["forward", "aten::linear", "net.fc", "float32[2]", VIA[-1], "2x2"]],
    )
    for step in range(STEPS):
        play(sender, step, values)
    sender.end(weights=f"{values['w']:x}")


main()
