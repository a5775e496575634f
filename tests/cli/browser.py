"""Drives a headless Chromium through a pair of pipes, by the DevTools protocol."""

import base64
import json
import os
import shutil
import subprocess
from pathlib import Path

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
FLAGS = ["--headless", "--disable-gpu", "--hide-scrollbars", "--disable-background-networking", "--no-first-run"]


class Browser:
    def __init__(self, profile):
        # Its sandbox refuses to run as root, as in a container. It reads commands on 3, and answers on 4.
        flags = [*FLAGS, *["--no-sandbox"] * (os.geteuid() == 0), f"--user-data-dir={profile}"]
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >&2', "sh", CHROMIUM, *flags, "--remote-debugging-pipe"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        self.unread, self.events, self.session, self.calls = b"", [], {}, 0
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")

    def close(self):
        self.process.communicate()  # it ends when its pipe does

    def receive(self):
        while b"\0" not in self.unread:
            piece = self.process.stdout.read1()
            assert piece, "the browser has ended"
            self.unread += piece
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **parameters):
        self.calls += 1
        request = {"id": self.calls, "method": method, "params": parameters, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        self.process.stdin.flush()
        while (answer := self.receive()).get("id") != self.calls:
            pass
        assert "result" in answer, answer
        return answer["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, width=1200, scheme="light", scripts=True):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.call("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.events.clear()
        self.call("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def complaints(self):
        """Exceptions, and what the browser logs: broken drawings, and whatever the policy forbade."""
        return self.seen("Runtime.exceptionThrown") + self.seen("Log.entryAdded")

    def hover(self, selector, across=0.5):
        x, y = self.evaluate(f"""{{
            const element = document.querySelector({json.dumps(selector)});
            element.scrollIntoView({{block: "center"}});
            const box = element.getBoundingClientRect();
            [box.left + {across} * box.width, box.top + box.height / 2];
        }}""")
        self.call("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        return self.evaluate("[...document.querySelectorAll('.tip:not([hidden])')].map(tip => tip.innerText).join()")

    def photograph(self, path):
        clip = {**self.call("Page.getLayoutMetrics")["cssContentSize"], "scale": 1}
        picture = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        Path(path).write_bytes(base64.b64decode(picture["data"]))
