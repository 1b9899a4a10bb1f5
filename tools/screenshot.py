"""`make screenshot`: draws the manual's pictures of the console again, from the running product.

It plays one pod's switch to Fahrenheit on the embedded broker, and opens the pages in headless Chromium.
"""

import base64
import json
import logging
import sys
from contextlib import closing
from pathlib import Path

from gatekeeper.console.access.settings import SignInSettings
from gatekeeper.console.startup import ConsoleSettings, serving_console
from gatekeeper.demo.hours import SCHEMA_FILE, generated_hours, in_fahrenheit
from gatekeeper.demo.stage import PODS, PodRecord, open_stage
from gatekeeper.monitoring.logs import make_logger
from tests.console.browser import Browser, find_chromium
from tests.support.waiting import wait_until

PICTURES = Path(__file__).parents[1] / "docs/pictures"
WIDTH_PX = 1100
HISTORY_HOURS, FAULTY, SENT_HOURS = 8760, range(4200, 5208), 6000
OPERATOR = "on-call@example.com"


def draw(chromium: str) -> None:
    hours, schema = list(generated_hours()), json.loads(SCHEMA_FILE.read_text())
    history, stream = hours[:HISTORY_HOURS], hours[HISTORY_HOURS:][:SENT_HOURS]
    pods = [PODS[at % len(PODS)] for at in range(len(stream))]
    sent = [in_fahrenheit(hour) if at in FAULTY and pods[at] == "pod-3" else hour for at, hour in enumerate(stream)]
    # The browser plays the proxy, so that the pictures have no name of this machine in them.
    sign_in = SignInSettings(trusted_proxies=("127.0.0.1",), operators=(OPERATOR,))
    log = make_logger(sys.stderr, str, as_json=False, level=logging.WARNING)
    with open_stage(history) as stage, closing(Browser(chromium)) as browser:
        stage.send(list(map(PodRecord, pods, stage.encode(schema, sent))))
        settings = ConsoleSettings(port=0, actions=True, sign_in=sign_in, describe=False, gate_is_up=stage.gate_is_up)
        with serving_console(stage.connection, [stage.contract], settings, log) as console:
            home = f"{console.address}{stage.contract.name}"
            browser.call("Network.setExtraHTTPHeaders", headers={"X-Forwarded-User": OPERATOR})
            browser.open(f"{home}/records?header=x-host%3Dpod-3", WIDTH_PX)
            _save(browser, "console-records", ".records li:nth-child(3)")
            browser.follow(".records a[href*='.']")
            _save(browser, "console", "#course ~ #steps")
            browser.follow("#steps .primary")
            _save(browser, "console-plan", "form:has(textarea)")


def _save(browser: Browser, name: str, last_selector: str) -> None:
    """The page from its top to the end of an element, once that is there and the gate is known to run."""
    bottoms = f".assured {last_selector}", "e.getBoundingClientRect().bottom + scrollY"
    height = wait_until(lambda: browser.each(*bottoms), 60, f"{last_selector} for {name}")[0]
    clip = {"x": 0, "y": 0, "width": WIDTH_PX, "height": height + 1, "scale": 1}
    shot = browser.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
    (PICTURES / f"{name}.png").write_bytes(base64.b64decode(shot["data"]))


if __name__ == "__main__":
    draw(find_chromium() or sys.exit("The screenshot needs chromium on PATH; CHROMIUM names another browser."))
