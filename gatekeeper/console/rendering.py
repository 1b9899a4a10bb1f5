"""Templates to HTML pages, which carry their own style sheet and script and load nothing else."""

import hashlib
from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from werkzeug.datastructures import ContentSecurityPolicy

from gatekeeper.console.commands import whole_command
from gatekeeper.console.evidence.charts import sparkline_bars, time_chart
from gatekeeper.console.standing import standing_of
from gatekeeper.findings.reasons import WINDOW_REASONS
from gatekeeper.quarantine.entries import EVERYTHING
from gatekeeper.quarantine.inspect import history, summary_output
from gatekeeper.quarantine.inspect.advice import next_steps, resume_step
from gatekeeper.quarantine.inspect.viewing import bytes_text, is_in_fields, value_text
from gatekeeper.wording import counted, moment, percent, printable

_ABSENT = dict.fromkeys(("notice", "served", "live", "source", "gate", "watch", "visitor", "actions"))
"""What the frame of a page can do without."""
_FATES = {"redriven": "released", "fixed": "fixed and released"}
_TEMPLATES = files(__package__).joinpath("templates")
_SHEETS = sorted(
    (each.name for each in _TEMPLATES.iterdir() if each.name.endswith(".css")),
    key=lambda name: (name != "style.css", name),
)
_STYLE = "".join(_TEMPLATES.joinpath(name).read_text(encoding="utf-8") for name in _SHEETS)
_SCRIPT = _TEMPLATES.joinpath("live.js").read_text(encoding="utf-8")


def policy(*, served: bool) -> str:
    """The Content-Security-Policy. A file runs nothing. A served page runs its own script, and asks its own server."""
    rules = ContentSecurityPolicy()
    rules.default_src, rules.style_src, rules.img_src, rules.base_uri = "'none'", _hash(_STYLE), "data:", "'none'"
    rules.form_action = "'self'" if served else "'none'"
    if served:
        rules.script_src, rules.connect_src, rules.frame_ancestors = _hash(_SCRIPT), "'self'", "'none'"
    return rules.to_header()


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def render(template: str, **values: Any) -> str:
    return _environment().get_template(f"{template}.html").render(_ABSENT | values)


def _short_value(value: object, most_chars: int) -> str:
    """Without the last digits of a float, which are the noise of arithmetic. A finding's sentence keeps them."""
    return value_text(float(f"{value:.14g}") if isinstance(value, float) else value, most_chars)


def _inert(value: object) -> object:
    """Escaping stops markup. This stops what is left, such as the marks that reverse the text after them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(str(__package__)),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_inert,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "counted": counted,
        "percent": percent,
        "time": lambda time_ms: f"{moment(time_ms):%Y-%m-%d %H:%M:%S}",
        "clock": lambda time_ms: f"{moment(time_ms):%H:%M:%S}",
        "fate": lambda status: _FATES.get(status, status),
        "verbatim": escape,
        "value": _short_value,
    }
    environment.tests["web_address"] = lambda text: text.startswith(("https://", "http://")) and " " not in text
    helpers = (
        bytes_text,
        is_in_fields,
        sparkline_bars,
        next_steps,
        resume_step,
        time_chart,
        whole_command,
        standing_of,
    )
    environment.globals |= {helper.__name__: helper for helper in helpers}
    environment.globals |= {
        "words": summary_output,
        "history": history,
        "EVERYTHING": EVERYTHING,
        "WINDOW_REASONS": WINDOW_REASONS,
        "FILE_POLICY": policy(served=False),
        "SCRIPT": Markup(_SCRIPT),
        "STYLE": Markup(_STYLE),
    }
    return environment
