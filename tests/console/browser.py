"""Drives headless Chromium through its DevTools pipe, which needs no driver and opens no port."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from contextlib import suppress

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    " --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars --remote-debugging-pipe"
)
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


def find_chromium():
    names = filter(None, (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, map(shutil.which, names)), None)


class Browser:
    def __init__(self, program):
        self.events = []
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [program, *FLAGS.split(), NO_NAMES, *as_root, f"--user-data-dir={self._profile.name}"]
        # Chromium reads commands from descriptor 3 and answers on 4, and exits when the pipe closes.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread, self._calls, self._session = b"", 0, None
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def close(self):
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._profile.cleanup()

    def open(self, url, width=1280, dark=False):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self._loading(lambda: self.call("Page.navigate", url=url))

    def follow(self, selector):
        self._loading(lambda: self.value(f"document.querySelector({json.dumps(selector)}).click()"))

    def value(self, expression):
        """DevTools may evaluate what the page's own policy forbids."""
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """An expression in `e` for each element that matches."""
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "e.textContent")]

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._of("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """What the page put in the browser's console, such as breaches of its policy."""
        return [event["entry"]["text"] for event in self._of("Log.entryAdded")]

    def screenshot(self, path):
        width, height = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))

    def call(self, method, **params):
        self._calls += 1
        session = {"sessionId": self._session} if self._session else {}
        command = {"id": self._calls, "method": method, "params": params, **session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        while (message := self._next()).get("id") != self._calls:
            pass
        assert "error" not in message, message
        return message["result"]

    def _loading(self, start):
        self.events.clear()
        start()
        while not self._of("Page.loadEventFired"):
            self._next()

    def _of(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _next(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], 60)[0], "Chromium did not answer in 60 s"
            data = self._process.stdout.read(2**20)
            assert data, "Chromium has exited"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(text))
        return self.events[-1]
