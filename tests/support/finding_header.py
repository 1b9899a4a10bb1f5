"""The header `gatekeeper.finding` of a single record, from the forms that a gate fills in for many at once."""

from gatekeeper.findings.finding import FindingGroup
from gatekeeper.findings.stored import fitted_header, header_form, json_stencil


def encode_header(findings):
    return fitted_header(header_form(json_stencil(FindingGroup(found, [0])).form for found in findings) % ())
