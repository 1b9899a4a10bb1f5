"""Turns figures into a sentence.

A template is a row of clauses, such as `"{field} is {value:value}", " in {unit}"`. A clause is left out when a figure
that it names is absent. After the colon comes one of `_STYLES`, or `count NOUN`, or a format of Python's.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from string import Formatter
from typing import Any, AnyStr, Generic, NamedTuple

from pydantic_core import to_json

from gatekeeper.findings.figures import Figure, Figures, Spelled, Withheld, as_figure
from gatekeeper.wording import HIDDEN, counted, duration, percent, rounded, show

Varying = Mapping[str, Sequence[Figure]]
"""Figures that differ from record to record, each with a value for every record."""
Piece = str | Sequence[str]
"""A part of many records' sentences: the same text in all, or a text for each."""

_WITHHELD = {Withheld.SENSITIVE: HIDDEN, Withheld.MAYBE_SENSITIVE: "one value"}


def formula(factor: float, offset: float = 0) -> str:
    """A change of unit, such as `×1.8 + 32`."""
    scaled = f"×{factor:.5g}" if abs(factor) >= 1 else f"÷{1 / factor:.5g}"
    scaled = scaled.replace("1e+06", "1,000,000")
    if not offset:
        return scaled
    if abs(factor) < 1:
        # People know the way back from Fahrenheit as "less 32", and not as "less 17.778".
        return f"{_added(offset / factor)}, then {scaled}"
    return _added(offset) if factor == 1 else f"{scaled} {_added(offset)}"


def _added(amount: float) -> str:
    return f"{'+' if amount > 0 else '−'} {abs(amount):.5g}"


def _between(low: Figure | None, high: Figure | None) -> str:
    if low is not None and high is not None:
        return f"{literal_text(low)} to {literal_text(high)}"
    return f"at most {literal_text(high)}" if low is None else f"at least {literal_text(low)}"


def literal_text(figure: Figure | None) -> str:
    return _worded(figure, "literal")


_STYLES: Mapping[str, Callable[[Any], str]] = {
    # What the data held. These are withheld once the field is marked sensitive.
    "value": show,
    "values": lambda values: ", ".join(map(literal_text, values)),
    "statistic": rounded,
    "fields and values": lambda pairs: ", ".join([f"{name} is {literal_text(value)}" for name, value in pairs]),
    # What the contract or the schema says, and what was counted.
    "literal": show,
    "literals": lambda values: ", ".join(map(literal_text, values)),
    "between": lambda bounds: _between(*bounds),
    "names": ", ".join,
    "and": " and ".join,
    "percent": percent,
    "duration": lambda span_ms: duration(timedelta(milliseconds=span_ms)),
    "formula": lambda factor_and_offset: formula(*factor_and_offset),
    # No words of its own: its clause is there only if the figure is true.
    "if": lambda _: "",
}
_OF_THE_FIELD = ("value", "values", "statistic")


class FigureSlot(NamedTuple):
    """The place in a sentence of a figure that differs from record to record."""

    name: str
    style: str

    def worded(self, varying: Varying) -> Sequence[str]:
        return _worded_all(varying[self.name], self.style)


class Template:
    def __init__(self, *clauses: str) -> None:
        self.clauses = clauses
        self._parsed = [[(text, name, style or "") for text, name, style, _ in Formatter().parse(c)] for c in clauses]
        self._needs = [{name for _, name, _ in parts if name} for parts in self._parsed]
        self._styles = {name: style for parts in self._parsed for _, name, style in parts if name}

    def figures(self, given: Mapping[str, object]) -> Figures:
        """Without those that are None, and the conditions that are false."""
        return {
            name: as_figure(value)
            for name, value in given.items()
            if value is not None and (value or self._styles.get(name) != "if")
        }

    def pieces(self, figures: Figures, varying: Collection[str]) -> Iterator[str | FigureSlot]:
        present = {*figures, *varying}
        for needs, parts in zip(self._needs, self._parsed, strict=True):
            for text, name, style in parts if needs <= present else ():
                yield text
                if name:
                    yield FigureSlot(name, style) if name in varying else _worded(figures[name], style)

    def fill(self, figures: Figures) -> str:
        return "".join(map(str, self.pieces(figures, ())))

    def hiding(self, figures: Figures, field: str | None, is_sensitive: Callable[[str], bool]) -> Figures:
        hidden: dict[str, Any] = dict(figures)
        for name, figure in hidden.items():
            style = self._styles.get(name)
            if style in _OF_THE_FIELD and field and is_sensitive(field):
                hidden[name] = Withheld.SENSITIVE
            elif style == "fields and values" and isinstance(figure, tuple):
                hidden[name] = tuple((of, Withheld.SENSITIVE if is_sensitive(of) else value) for of, value in figure)
        return hidden


@dataclass(frozen=True)
class Stencil(Generic[AnyStr]):
    """The text of many records: a `%` format, and for each of its slots a column with every record's part."""

    form: AnyStr
    columns: Sequence[Sequence[AnyStr]] = ()

    def filled(self, count: int) -> list[AnyStr]:
        if not self.columns:
            return [self.form % ()] * count
        return [self.form % parts for parts in zip(*self.columns, strict=True)]


def form_of(pieces: Sequence[object]) -> str:
    """A `%` format with a slot for each piece that is not text."""
    return "".join([piece.replace("%", "%%") if isinstance(piece, str) else "%s" for piece in pieces])


def stencil_of(pieces: Sequence[Piece]) -> Stencil[str]:
    return Stencil(form_of(pieces), [piece for piece in pieces if not isinstance(piece, str)])


def _worded(figure: Any, style: str) -> str:
    if isinstance(figure, Spelled):
        return figure.text
    if isinstance(figure, Withheld):
        return _WITHHELD[figure]
    if style in _STYLES:
        return _STYLES[style](figure)
    return counted(figure, style.removeprefix("count ")) if style.startswith("count ") else format(figure, style)


def _worded_all(figures: Sequence[Any], style: str) -> Sequence[str]:
    """`_worded` for a column. The figures that most records have take no Python call for each."""
    types = {*map(type, figures)}
    if style == "value" and types <= {int, float}:
        return _worded_numbers(figures)
    if types == {Spelled}:
        return [figure.text for figure in figures]
    if types == {Withheld}:
        return [*map(_WITHHELD.__getitem__, figures)]
    if style == "value" and types == {str}:
        return [*map(repr, figures)]
    if not style and types <= {int, str}:
        return [*map(str, figures)]
    if style == "fields and values":
        pieces: list[Piece] = []
        for pairs in zip(*figures, strict=True):
            pieces += [", ", pairs[0][0], " is ", _worded_all([value for _, value in pairs], "value")]
        return stencil_of(pieces[1:]).filled(len(figures))
    return [_worded(figure, style) for figure in figures]


def _worded_numbers(numbers: Sequence[float]) -> list[str]:
    # JSON has the same shortest digits as `repr`, at a fifth of the cost. They differ only in their use of exponents.
    text = to_json(numbers).decode()[1:-1] + ","
    if "e" in text or "0.0000" in text or "N" in text or "I" in text:
        return [repr(number).removesuffix(".0") for number in numbers]
    return text.replace(".0,", ",").split(",")[: len(numbers)]
