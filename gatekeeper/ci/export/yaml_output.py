"""Plain data as YAML in which text stays text, to parsers of YAML 1.1 as well."""

import re
from decimal import Decimal
from io import StringIO
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

_PLAIN = re.compile(r"[A-Za-z_](?:[\w./() -]*[\w.)])?", re.ASCII)
_OTHER_MEANINGS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, value: str) -> Any:
        plain = _PLAIN.fullmatch(value) and value.lower() not in _OTHER_MEANINGS
        style = None if plain else "'" if value.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", value, style)

    def number(self, value: Decimal | float) -> Any:
        """Without an exponent, which YAML 1.1 reads as text unless it is spelt just so."""
        digits = f"{Decimal(str(value)):f}"
        if not Decimal(digits).is_finite():
            return self.represent_float(float(value))
        return self.represent_scalar(f"tag:yaml.org,2002:{'float' if '.' in digits else 'int'}", digits)

    def sequence(self, items: list[Any]) -> Any:
        short = len(items) <= 12 and not any(isinstance(item, dict | list) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=short)


_Representer.add_representer(str, _Representer.text)
_Representer.add_representer(Decimal, _Representer.number)
_Representer.add_representer(float, _Representer.number)
_Representer.add_representer(list, _Representer.sequence)


def as_yaml(data: dict[str, Any]) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = _Representer
    yaml.default_flow_style = False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 2**30
    yaml.indent(mapping=2, sequence=4, offset=2)
    stream = StringIO()
    yaml.dump(data, stream)
    return stream.getvalue()
