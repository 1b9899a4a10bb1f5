"""Someone at a browser, and the steps that they take in every journey."""

import colorsys
import json
import os
import re
from pathlib import Path

from tests.console.browser import Tab
from tests.console.journeys.usability import VIEWS

_UNFINISHED = ("are being read", "being counted", "Reading the", "still reading", "are being compared", "Working out")


class Person(Tab):
    def __init__(self, user, chromium, context):
        """`user` is who they are to the provider. Without one, they never sign in."""
        super().__init__(chromium, context)
        self.user = user

    @property
    def is_at_provider(self):
        return "/oauth2/authorize" in self.url

    def visit(self, url):
        """Signs in if asked to, and stays until the page has all that it was waiting for."""
        self.open(url)
        if self.user and self.is_at_provider:
            self.fill("sub", self.user)
            self.press("Enter", loads=True)
        return self.settle()

    def settle(self):
        self.wait_for(lambda: not any(map(self.text().__contains__, _UNFINISHED)), "the page to be complete")
        return self

    def plan(self, form_url):
        self.visit(form_url).click("Show the plan")
        return self.settle()

    def submit(self, note, button="Apply this plan"):
        self.fill("note", note)
        self.click(button)

    def wait_for_job(self, state):
        self.wait_for(lambda: self.texts("#what .badge") == [state], f"the job to be {state}")

    def wait_for_gate(self, condition):
        self.wait_for(lambda: self.texts("#gate .badge") == [condition], f"the gate to be {condition}")

    def send_form(self, action, **fields):
        """One that the page does not offer, with the token of the page's own forms."""
        script = f"""((action, fields) => {{
            const form = Object.assign(document.createElement("form"), {{method: "post", action}});
            fields.csrf_token = document.querySelector("[name=csrf_token]").value;
            for (const [name, value] of Object.entries(fields))
                form.append(Object.assign(document.createElement("input"), {{name, value}}));
            document.body.append(form);
            form.submit();
        }})(...{json.dumps([action, fields])})"""
        self._loading(lambda: self.value(script))

    def save_pictures(self, kind):
        """In the folder that the variable SCREENSHOTS names, if it is set, for a person to look at."""
        for width, dark in reversed(VIEWS) if (folder := os.environ.get("SCREENSHOTS")) else ():
            self.show_as(width, dark)
            self.screenshot(Path(folder) / f"{kind}-{width}{'-dark' * dark}.png")

    @property
    def figures(self):
        return dict(self.each("#figures dt", "[e.textContent, e.nextElementSibling.textContent]"))

    @property
    def green(self):
        """The text of each element that is painted green in any way."""
        paints = """["color", "backgroundColor", "borderTopColor", "fill", "stroke"].map(p => getComputedStyle(e)[p])"""
        drawn = self.each("body *", f"[e.textContent.trim(), e.checkVisibility() ? {paints}.join() : '']")
        return [text for text, colours in drawn if any(map(_is_green, re.findall(r"\((\d+), (\d+), (\d+)", colours)))]


def _is_green(parts):
    hue, saturation, _ = colorsys.rgb_to_hsv(*map(int, parts))
    return 75 < hue * 360 < 170 and saturation > 0.04
