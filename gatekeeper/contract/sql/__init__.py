"""A rule's SQL, checked and compiled to an expression over one record. The rest of the package needs only these."""

from gatekeeper.contract.sql.compiling import check_syntax, compile_formula, compile_predicate
from gatekeeper.contract.sql.patterns import SMALLER_PATTERNS, pattern_size, patterns_in
from gatekeeper.contract.sql.predicate import Predicate, TextTooLong, problem_in
from gatekeeper.contract.sql.tokens import FUNCTIONS, UnknownField, names_in, token_count

__all__ = [
    "FUNCTIONS",
    "SMALLER_PATTERNS",
    "Predicate",
    "TextTooLong",
    "UnknownField",
    "check_syntax",
    "compile_formula",
    "compile_predicate",
    "names_in",
    "pattern_size",
    "patterns_in",
    "problem_in",
    "token_count",
]
