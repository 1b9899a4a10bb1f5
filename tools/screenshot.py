"""`make screenshot`: draws the README's picture of the console again, from the running product.

It plays one pod's switch to Fahrenheit on the embedded broker, and opens the incident's page in headless Chromium.
"""

import base64
import json
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from gatekeeper.demo.hours import SCHEMA_FILE, generated_hours, in_fahrenheit
from gatekeeper.demo.stage import PODS, PodRecord, open_stage
from tests.console.browser import Browser, find_chromium
from tests.support.scenes import running_console
from tests.support.waiting import wait_until
from tests.support.web import answers_ok

PICTURE = Path(__file__).parents[1] / "docs/pictures/console.png"
WIDTH_PX = 1100
HISTORY_HOURS, GOOD_HOURS, FAULTY_HOURS = 8760, 4200, 1008


def draw(chromium: str) -> None:
    hours, schema = list(generated_hours()), json.loads(SCHEMA_FILE.read_text())
    history, stream = hours[:HISTORY_HOURS], hours[HISTORY_HOURS:][: GOOD_HOURS + FAULTY_HOURS]
    pods = [PODS[at % len(PODS)] for at in range(len(stream))]
    sent = [in_fahrenheit(hour) if at >= GOOD_HOURS and pods[at] == "pod-3" else hour for at, hour in enumerate(stream)]
    with open_stage(history) as stage, tempfile.TemporaryDirectory() as logs, closing(Browser(chromium)) as browser:
        stage.send(list(map(PodRecord, pods, stage.encode(schema, sent))))
        flags = ["--bootstrap-servers", stage.connection.kafka["bootstrap.servers"]]
        flags += ["--schema-registry", stage.connection.registry["url"]]
        with running_console(Path(logs), stage.contract.path, *flags) as port:
            wait_until(lambda: answers_ok(port, f"/{stage.contract.name}"))
            browser.open(f"http://127.0.0.1:{port}/{stage.contract.name}", WIDTH_PX)
            browser.follow("#incidents a")
            height = browser.value("document.querySelector('.distribution').getBoundingClientRect().bottom") + 16
            clip = {"x": 0, "y": 0, "width": WIDTH_PX, "height": height, "scale": 1}
            shot = browser.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
    PICTURE.write_bytes(base64.b64decode(shot["data"]))


if __name__ == "__main__":
    draw(find_chromium() or sys.exit("The screenshot needs chromium on PATH; CHROMIUM names another browser."))
