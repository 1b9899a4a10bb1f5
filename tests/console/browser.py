"""Drives headless Chromium through its DevTools pipe, which needs no driver and opens no port."""

import base64
import json
import os
import select
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

from tests.support.waiting import wait_until

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    " --disable-sync --disable-dev-shm-usage --no-proxy-server --hide-scrollbars --remote-debugging-pipe"
)
# Even unseen, each window's address bar is two pages of its own, which cost more than a test's.
NO_ADDRESS_BAR = "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup"
NO_NAMES = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
PATIENCE_S = 90
_KEYS = {"Tab": (9, ""), "Enter": (13, "\r"), "Space": (32, " ")}
_MOST_TAB_STOPS = 300


def find_chromium():
    names = filter(None, (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome"))
    return next(filter(None, map(shutil.which, names)), None)


class Chromium:
    """The process, and the events of each tab that it has."""

    def __init__(self, program):
        self.events = {}
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.downloads = Path(self._profile.name) / "downloads"
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [program, *FLAGS.split(), NO_ADDRESS_BAR, NO_NAMES, *as_root]
        command += [f"--user-data-dir={self._profile.name}", "about:blank"]
        # Chromium reads commands from descriptor 3 and answers on 4, and exits when the pipe closes.
        self._process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self._unread, self._calls = b"", 0

    def close(self):
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        self._profile.cleanup()

    def call(self, method, session=None, /, **params):
        self._calls += 1
        command = {"id": self._calls, "method": method, "params": params, **({"sessionId": session} if session else {})}
        unsent = memoryview(json.dumps(command).encode() + b"\0")
        while unsent:
            unsent = unsent[self._process.stdin.write(unsent) :]
        while (message := self._next()).get("id") != self._calls:
            pass
        assert "error" not in message, message
        return message["result"]

    def catch_up(self):
        """Reads the events that have come so far."""
        self.call("Browser.getVersion")

    def _next(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], PATIENCE_S)[0], "Chromium does not answer"
            data = self._process.stdout.read(2**20)
            assert data, "Chromium has exited"
            self._unread += data
        text, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(text)
        if "method" in message and message.get("sessionId") in self.events:
            self.events[message["sessionId"]].append(message)
        return message


class Tab:
    """A control is named by the words that it starts with, or by its label's. A field may also be named by `name`."""

    def __init__(self, chromium, context=None):
        self._chromium, self._context = chromium, {"browserContextId": context} if context else {}
        target = chromium.call("Target.createTarget", url="about:blank", **self._context)["targetId"]
        self._session = chromium.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]
        self.events = chromium.events[self._session] = []
        """Since the last page began to load."""
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")
        # Each person has a screen of their own, on which this is the window in front.
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def close(self):
        self._chromium.call("Target.disposeBrowserContext", **self._context)
        del self._chromium.events[self._session]

    def call(self, method, **params):
        return self._chromium.call(method, self._session, **params)

    def open(self, url, width=1280, dark=False):
        self.show_as(width, dark)
        self._loading(lambda: self.call("Page.navigate", url=url))

    def show_as(self, width, dark):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])

    def follow(self, selector):
        self._loading(lambda: self.value(f"document.querySelector({json.dumps(selector)}).click()"))

    def value(self, expression):
        """DevTools may evaluate what the page's own policy forbids."""
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression):
        """An expression in `e` for each element that matches."""
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "e.textContent")]

    def text(self, selector="body"):
        return " ".join(self.texts(selector))

    def has(self, name):
        return self.value(f"!!{_control(name)}")

    def wait_for(self, condition, what="the page to change"):
        """Watches the open page, and does not load it again."""
        try:
            return wait_until(condition, PATIENCE_S, what)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; {self.url} says:\n{self.value('document.body.innerText')}") from None

    def wait_to_read(self, words, selector="body"):
        self.wait_for(lambda: words in self.text(selector), f"{selector} to say {words!r}")

    def click(self, name, *, loads=True):
        """With the mouse, so that nothing may cover it."""
        release = partial(self._mouse, "mouseReleased", self._press_on(name))
        self._loading(release) if loads else release()

    def double_click(self, name):
        """On a form's button. Answers are held back, so that the server surely gets the form twice."""
        place = self._press_on(name)

        def held(count):
            return self.wait_for(lambda: self._of("Fetch.requestPaused")[count - 1 :], "an answer to the form")[0]

        def send_twice():
            self._mouse("mouseReleased", place)
            held(1)
            self._mouse("mousePressed", place, 2)
            self._mouse("mouseReleased", place, 2)
            assert held(2)["request"]["method"] == "POST"
            self.call("Fetch.disable")

        self.call("Fetch.enable", patterns=[{"resourceType": "Document", "requestStage": "Response"}])
        self._loading(send_twice)

    def press(self, key, *, loads=False):
        code, text = _KEYS[key]
        which = {"key": text if key == "Space" else key, "code": key, "windowsVirtualKeyCode": code}

        def strike():
            self.call("Input.dispatchKeyEvent", type="keyDown", text=text, **which)
            self.call("Input.dispatchKeyEvent", type="keyUp", **which)

        self._loading(strike) if loads else strike()

    def tab_to(self, name):
        self.wait_for(lambda: self.has(name), f"{name!r} to be there")
        for _ in range(_MOST_TAB_STOPS):
            if self.has_focus(name):
                return
            self.press("Tab")
        raise AssertionError(f"Tab does not reach {name!r} on {self.url}")

    def has_focus(self, name):
        return self.value(f"document.activeElement === {_control(name)}")

    def type(self, text):
        self.call("Input.insertText", text=text)

    def fill(self, name, text):
        self.click(name, loads=False)
        self.value("document.activeElement.select()")
        self.type(text)

    def download(self, name):
        """Clicks it, and returns the file's bytes."""
        folder = self._chromium.downloads
        self._chromium.call(
            "Browser.setDownloadBehavior", behavior="allowAndName", downloadPath=str(folder), **self._context
        )
        self.events.clear()
        self.click(name, loads=False)

        def completed():
            return [each["guid"] for each in self._of("Page.downloadProgress") if each["state"] == "completed"]

        return (folder / self.wait_for(completed, "the download to complete")[0]).read_bytes()

    def clipboard(self):
        permissions = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        self._chromium.call("Browser.grantPermissions", permissions=permissions, **self._context)
        return self.value("navigator.clipboard.readText()")

    @property
    def url(self):
        return self.value("location.href")

    @property
    def status(self):
        return self.value("performance.getEntriesByType('navigation')[0].responseStatus")

    @property
    def loads(self):
        """How many pages have loaded since the test last asked for one, that one included."""
        return len(self._of("Page.loadEventFired"))

    @property
    def requests(self):
        return [event["request"]["url"] for event in self._of("Network.requestWillBeSent")]

    @property
    def complaints(self):
        """What the page put in the browser's console, such as breaches of its policy and its script's errors."""
        thrown = [str(event["exceptionDetails"]) for event in self._of("Runtime.exceptionThrown")]
        return [event["entry"]["text"] for event in self._of("Log.entryAdded")] + thrown

    def screenshot(self, path):
        width, height = self.value("[innerWidth, document.documentElement.scrollHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(shot["data"]))

    def _press_on(self, name):
        return self.wait_for(lambda: self._try_to_press(name), f"{name!r} to be there to click")

    def _try_to_press(self, name):
        """A live page may move it between aiming and pressing. The button is then let go where nothing is."""
        place = self.value(f"""(e => {{
            e?.scrollIntoView({{block: "center"}});
            const box = e?.getClientRects()[0];
            return box && {{x: box.x + box.width / 2, y: box.y + box.height / 2}};
        }})({_control(name)})""")
        if not place:
            return None
        self._mouse("mousePressed", place)
        if self.value(f"{_control(name)}?.matches(':active')"):
            return place
        self._mouse("mouseReleased", {"x": 0, "y": 0})
        return None

    def _mouse(self, kind, place, count=1):
        self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=count, **place)

    def _loading(self, start):
        self._chromium.catch_up()
        self.events.clear()
        start()
        self.wait_for(lambda: self.loads, "a page to load")

    def _of(self, method):
        self._chromium.catch_up()
        return [event["params"] for event in self.events if event["method"] == method]


class Browser(Tab):
    """Chromium with its first tab."""

    def __init__(self, program):
        super().__init__(Chromium(program))

    def close(self):
        self._chromium.close()

    def another(self, kind=Tab):
        """Someone else's browser, which shares no cookie with this one. Close it."""
        return kind(self._chromium, self._chromium.call("Target.createBrowserContext")["browserContextId"])


def _control(name):
    """An expression for the first one that is drawn."""
    return f"""[...document.querySelectorAll("a[href], button, summary, input, select, textarea")].find(e =>
        e.checkVisibility() && (e.name === {json.dumps(name)}
            || (e.labels?.[0] ?? e).textContent.trim().replace(/\\s+/g, " ").startsWith({json.dumps(name)})))"""
