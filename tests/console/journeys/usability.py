"""What stands in the way of someone who uses a page by keyboard, by screen reader, on a phone or in the dark."""

import json

from tests.servers.axe import axe_source

VIEWS = [(width, dark) for width in (1280, 390) for dark in (False, True)]
_CONTROLS = "a[href], button, summary, input, select, textarea, [tabindex='0']"


def axe_findings(tab, *, only_colours=False):
    """Those that axe-core calls serious or critical."""
    if not tab.value("'axe' in window"):
        tab.value(f"{axe_source()}; 0")
    options = {"resultTypes": ["violations"], "preload": False, "rules": {"target-size": {"enabled": True}}}
    if only_colours:
        options |= {"runOnly": ["cat.color"], "rules": {"color-contrast-enhanced": {"enabled": False}}}
    found = tab.value(f"axe.run(document, {json.dumps(options)}).then(results => results.violations)")
    return [
        f"{rule['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for rule in found
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]


def overflowing(tab):
    """The elements that reach past the right edge, if the page has to be scrolled sideways."""
    if tab.value("document.documentElement.scrollWidth <= innerWidth"):
        return []
    past = tab.each("html, body *", "e.getBoundingClientRect().left + e.scrollWidth > innerWidth && e.outerHTML")
    return [html[:120] for html in past if html]


def keyboard_faults(tab):
    """Presses Tab through the whole page. Gives each control that it skips, or that does not show its focus."""
    count = tab.value(f"""{{
        const controls = [...document.querySelectorAll({json.dumps(_CONTROLS)})];
        window.unvisited = new Set(controls.filter(e => e.checkVisibility()));
        window.unmarked = [];
        addEventListener("keyup", ({{target}}) => {{
            const style = getComputedStyle(target), box = target.getBoundingClientRect();
            const isMarked = style.outlineStyle !== "none" && parseFloat(style.outlineWidth) >= 2;
            const isInView = box.width > 1 && box.bottom > 0 && box.top < innerHeight && box.left < innerWidth;
            if (unvisited.delete(target) && !(isMarked && isInView)) unmarked.push(target);
        }});
        unvisited.size;
    }}""")
    for _ in range(count):
        tab.press("Tab")
    return tab.value("""[
        ...[...unvisited].filter(e => e.isConnected).map(e => `Tab skips ${e.outerHTML}`),
        ...unmarked.map(e => `no focus is shown on ${e.outerHTML}`),
    ]""")
