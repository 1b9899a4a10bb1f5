"""Uses a running console through its pages and forms, as a browser without script would."""

import re
from html import unescape
from urllib.parse import urljoin

import requests

from tests.support.waiting import wait_until


class FormUser:
    def __init__(self, url, session=None, login=None):
        self.url = url
        self.session = session or requests.Session()
        self.session.auth, self.session.trust_env = login, False

    def get(self, path, **headers):
        return self.session.get(urljoin(self.url, path), headers=headers, timeout=30)

    def wait_for(self, path, pattern):
        """The page, once it matches."""
        pages = []

        def matches():
            pages[:] = [self.get(path).text]
            return re.search(pattern, pages[0], re.DOTALL)

        try:
            wait_until(matches, 60, f"{pattern} in {path}")
        except TimeoutError as error:
            error.add_note(" ".join(re.sub(r"<(style|script).*?</\1>|<.*?>", " ", pages[0], flags=re.DOTALL).split()))
            raise
        return pages[0]

    def send(self, path, holding, **typed):
        """Waits for a form at `path` whose markup matches `holding`, and sends it. Gives where it leads."""
        pattern = rf"<form(?:(?!</form>).)*?{holding}.*?</form>"
        form = re.search(pattern, self.wait_for(path, pattern), re.DOTALL)[0]
        hidden = [(name, unescape(value)) for name, value in re.findall(r'"hidden" name="(.*?)" value="(.*?)"', form)]
        action = urljoin(self.url, re.search(r'action="(.*?)"', form)[1])
        answer = self.session.post(action, [*hidden, *typed.items()], headers={"Origin": self.url}, timeout=30)
        assert answer.ok, answer.text
        return answer.url

    def ask_for(self, kind, incident_path):
        """Plans from the incident's page and applies that plan. Gives the job's address."""
        plan = self.send(incident_path, f'name="kind" value="{kind}"')
        return self.send(plan, 'id="apply"', note=f"A test of {kind}.")

    def wait_until_done(self, job):
        return self.wait_for(job, 'id="onward"')
