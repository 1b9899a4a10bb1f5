"""A large SQL expression cut into small steps, each of which makes a column for those after it.

polars writes an argument out again for each use that `nullif`, `between`, `left` and others make of it, so nesting them
costs exponential time, and a chain of operators costs the cube of its length. In steps, both cost their length.
An ordinary rule is one step. Syntax is for polars to judge: a token that means nothing here is passed on in its place.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.limits import MAX_SQL_DEPTH

_MAX_WEIGHT = 100
"""An operand that weighs more, with all its copies, becomes a step. A value or an operator weighs 1."""
_COPIES = 4
"""How often anything but a plain operator is taken to use each operand."""
_NESTING_WEIGHT = 4
"""The weight of a bracket or a sign, which keeps a step within the 50 levels that polars parses."""
_LONGEST_LIST = 32

# How tightly each operator binds in polars' parser.
_NOT, _IS, _LIKE, _COMPARISON, _PRODUCT = 15, 17, 19, 20, 40
_BINDING = {
    "or": 5,
    "and": 10,
    "is": _IS,
    **dict.fromkeys(("like", "ilike"), _LIKE),
    **dict.fromkeys(("=", "==", "<>", "!=", "<", "<=", ">", ">=", "~", "~*", "!~", "!~*"), _COMPARISON),
    **dict.fromkeys(("in", "between"), _COMPARISON),
    **dict.fromkeys(("+", "-"), 30),
    **dict.fromkeys(("*", "/", "%", "||"), _PRODUCT),
    "::": 50,
}
_ENDS = frozenset({"", ")", ",", "when", "then", "else", "end", "from", "for", "as", "in", "distinct"})


@dataclass(frozen=True)
class SqlStep:
    name: str
    tokens: tuple[str, ...]
    guard: str | None = None
    """The step that says for which records this one is evaluated, where it was cut out of a `case`."""
    replaced: tuple[str, ...] = ()
    """The three arguments, each a column or a literal, if the step is a `replace` that can lengthen its text."""


@dataclass(frozen=True)
class _Part:
    tokens: tuple[str, ...]
    weight: int = 1


@dataclass
class _Branch:
    """The records that reach one place in a `case`: those of `outer` for which `condition` holds, or does not."""

    outer: "_Branch | None"
    condition: _Part
    holds: bool
    name: str | None = None


def in_steps(tokens: Sequence[str], columns: Iterable[str], *, casts_apart: bool = False) -> list[SqlStep]:
    """The last step gives the expression's value. `columns` are the tokens that stand for fields.

    With `casts_apart`, each cast becomes a step that is only a `try_cast` of one column or literal.
    """
    return _Cutter(tokens, columns, casts_apart, _MAX_WEIGHT).steps()


def in_single_operations(tokens: Sequence[str], columns: Iterable[str]) -> list[SqlStep]:
    """The same, with only columns and literals for the operands of each step."""
    return _Cutter(tokens, columns, casts_apart=False, max_weight=0).steps()


def _joined(*pieces: _Part | str, copies: int = 1, own_weight: int = 1) -> _Part:
    tokens = [token for piece in pieces for token in ((piece,) if isinstance(piece, str) else piece.tokens)]
    return _Part(tuple(tokens), own_weight + copies * sum(p.weight for p in pieces if isinstance(p, _Part)))


def _can_lengthen(old: _Part, new: _Part) -> bool:
    literals = [first for first, *more in (old.tokens, new.tokens) if first[0] == "'" and not more]
    sizes = [len(literal[1:-1].replace("''", "'").encode()) for literal in literals]
    return new.tokens != ("''",) and (len(sizes) < 2 or sizes[1] > sizes[0])


class _Cutter:
    def __init__(self, tokens: Sequence[str], columns: Iterable[str], casts_apart: bool, max_weight: int) -> None:
        self._max_weight = max_weight
        self._casts_apart = casts_apart
        self._remaining = list(reversed(tokens))
        self._columns = set(columns)
        self._steps: list[SqlStep] = []
        self._branch: _Branch | None = None
        self._depth = 0

    def steps(self) -> list[SqlStep]:
        pieces: list[_Part | str] = []
        while self._remaining:
            pieces.append(self._take() if self._peek() in _ENDS else self._expression())
        self._add(_joined(*pieces).tokens)
        return self._steps

    def _peek(self, skipped: int = 0) -> str:
        return self._remaining[-1 - skipped].lower() if skipped < len(self._remaining) else ""

    def _take(self) -> str:
        return self._remaining.pop()

    def _take_if_next(self, *words: str) -> list[str]:
        """As many of the words as come next, in this order."""
        return [self._take() for word in words if self._peek() == word]

    def _expression(self, above: int = 0) -> _Part:
        self._depth += 1
        if self._depth > MAX_SQL_DEPTH:
            message = f"the SQL nests operations deeper than the limit of {MAX_SQL_DEPTH} levels"
            raise Mistake(message, "split it into several rules")
        part = self._operand()
        while (binding := _BINDING.get(self._peek(self._peek() == "not"), 0)) > above:
            part = self._operation(part, binding)
        self._depth -= 1
        return part

    def _operand(self) -> _Part:
        word = self._peek()
        if word in _ENDS:
            return _Part((), 0)
        if word == "case":
            return self._case()
        if word == "(":
            return _joined(*self._bracketed(1), own_weight=_NESTING_WEIGHT)
        token = self._take()
        if word in ("+", "-") and self._peek()[:1].isdigit() and self._peek(1) != "::":
            return _Part((token, self._take()))
        if word in ("not", "+", "-"):
            operand = self._expression(_NOT if word == "not" else _PRODUCT)
            return _joined(token, self._bounded(operand), own_weight=_NESTING_WEIGHT)
        if word.isalpha() and self._peek().startswith("'"):
            return _Part((token, self._take()))
        if self._peek() == "(":
            # `in` is no operator in `position(part in text)`.
            return self._call(token, self._bracketed(_COPIES, _COMPARISON if word == "position" else 0))
        return _Part((token,))

    def _bracketed(self, copies: int, above: int = 0) -> list[_Part | str]:
        pieces: list[_Part | str] = [*self._take_if_next("(")]
        while pieces and self._peek() not in ("", ")"):
            if self._peek() == "as":
                pieces += [self._take(), *self._type()]
            elif self._peek() in _ENDS:
                pieces.append(self._take())
                above = 0
            else:
                pieces.append(self._bounded(self._expression(above), copies))
        return [*pieces, *self._take_if_next(")")] if pieces else []

    def _type(self) -> list[str]:
        """Such as `decimal(9, 2)`, which is no call."""
        words = [self._take()] if self._peek().isalpha() else []
        if self._peek() == "(":
            while self._remaining and words[-1:] != [")"]:
                words.append(self._take())
        return words

    def _call(self, function: str, pieces: list[_Part | str]) -> _Part:
        parts = [piece for piece in pieces if isinstance(piece, _Part)]
        is_cast = self._casts_apart and function.lower() in ("cast", "try_cast")
        if not is_cast and (function.lower() != "replace" or len(parts) != 3 or not _can_lengthen(*parts[1:])):
            return _joined(function, *pieces, copies=_COPIES)
        pieces = [self._bounded(piece, _MAX_WEIGHT) if isinstance(piece, _Part) else piece for piece in pieces]
        if is_cast:
            return _Part((self._add(_joined("try_cast", *pieces).tokens, self._guard()),))
        arguments = tuple(" ".join(piece.tokens) for piece in pieces if isinstance(piece, _Part))
        return _Part((self._add(_joined(function, *pieces).tokens, self._guard(), arguments),))

    def _operation(self, left: _Part, binding: int) -> _Part:
        words = [*self._take_if_next("not"), self._take()]
        match words[-1].lower():
            case "::" if self._casts_apart:
                return self._call("cast", ["(", left, "as", *self._type(), ")"])
            case "::":
                return _joined(self._bounded(left), *words, *self._type())
            case "is":
                words += self._take_if_next("not", "distinct", "from")
                if words[-1].lower() != "from":
                    return _joined(
                        self._bounded(left),
                        *words,
                        *self._take_if_next("null", "true", "false"),
                        own_weight=_NESTING_WEIGHT,
                    )
                rest: list[_Part | str] = [self._bounded(self._expression(_IS), _COPIES)]
            case "in":
                return self._membership(left, words)
            case "between":
                rest = [self._bounded(self._expression(binding), _COPIES), *self._take_if_next("and")]
                rest.append(self._bounded(self._expression(binding), _COPIES))
            case "like" | "ilike":
                rest = [self._bounded(self._expression(binding), _COPIES)]
            case _:
                return _joined(self._bounded(left), *words, self._bounded(self._expression(binding)))
        return _joined(self._bounded(left, _COPIES), *words, *rest, copies=_COPIES)

    def _membership(self, subject: _Part, words: list[str]) -> _Part:
        """polars looks a value up among literals. It makes any other list a chain of `or`, a copy in each link."""
        pieces = self._bracketed(1)
        items = pieces[1:-1]
        parts = [item for item in items if isinstance(item, _Part)]
        if all(part.weight == 1 and self._columns.isdisjoint(part.tokens) for part in parts):
            return _joined(self._bounded(subject, _COPIES), *words, _Part(_joined(*pieces).tokens), copies=_COPIES)
        subject = self._bounded(subject, max(_COPIES, len(parts)))
        is_short = len(parts) <= _LONGEST_LIST or not self._max_weight
        if is_short or items[1::2] != [","] * (len(parts) - 1) or len(items) % 2 == 0:
            return _joined(subject, *words, *pieces, copies=_COPIES)
        chain: list[_Part | str] = []
        for start in range(0, len(items), 2 * _LONGEST_LIST):
            some = _joined(subject, "in", "(", *items[start : start + 2 * _LONGEST_LIST - 1], ")")
            chain += ["or", self._bounded(some, _MAX_WEIGHT)]
        return _joined("(", *words[:-1], "(", *chain[1:], ")", ")")

    def _case(self) -> _Part:
        outer = self._branch
        opening, subject = self._take(), self._bounded(self._expression(), _COPIES)
        arms: list[_Part | str] = []
        while self._peek() == "when":
            arms += [self._take(), condition := self._bounded(self._expression(), _COPIES)]
            if subject.tokens:
                condition = _joined("(", subject, ")", "=", "(", condition, ")")
                if not self._max_weight:
                    condition = self._bounded(_joined(subject, "=", arms[-1]))
            undecided = self._branch
            self._branch = _Branch(undecided, condition, holds=True)
            arms += [*self._take_if_next("then"), self._bounded(self._expression(), _COPIES)]
            self._branch = _Branch(undecided, condition, holds=False)
        if self._peek() == "else":
            arms += [self._take(), self._bounded(self._expression(), _COPIES)]
        self._branch = outer
        return _joined(opening, self._bounded(subject, len(arms)), *arms, *self._take_if_next("end"), copies=_COPIES)

    def _bounded(self, part: _Part, copies: int = 1) -> _Part:
        """The part itself, or the name of a new step where so many copies of it would weigh too much."""
        if part.weight <= 1 or part.weight * copies <= self._max_weight:
            return part
        return _Part((self._add(part.tokens, self._guard()),))

    def _guard(self) -> str | None:
        """The step that says which records reach this branch of a `case`. The others must not meet its errors."""
        unnamed, branch = [], self._branch
        while branch and not branch.name:
            unnamed.append(branch)
            branch = branch.outer
        for branch in reversed(unnamed):
            answers = ("true", "else", "false") if branch.holds else ("false", "else", "true")
            test = _joined("case", "when", branch.condition, "then", *answers, "end")
            branch.name = self._add(test.tokens, branch.outer.name if branch.outer else None)
        return self._branch.name if self._branch else None

    def _add(self, tokens: tuple[str, ...], guard: str | None = None, replaced: tuple[str, ...] = ()) -> str:
        name = f"step{len(self._steps)}"
        self._steps.append(SqlStep(name, tokens, guard, replaced))
        self._columns.add(name)
        return name
