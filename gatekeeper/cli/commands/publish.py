"""`gatekeeper publish`."""

from gatekeeper.cli.options.shared import CatalogOption, ContractsArgument, FindingsFormat, FindingsFormatOption
from gatekeeper.cli.output.diagnostics import CheckedFile, DiagnosticsReport, finish, today
from gatekeeper.wording import counted


def publish(
    contracts: ContractsArgument, root: CatalogOption, output: FindingsFormatOption = FindingsFormat.TEXT
) -> None:
    """Put versions in the catalog for good, with their schemas and profiles. Exits 1 if `diff` refuses one."""
    from gatekeeper.ci import publish as publishing
    from gatekeeper.cli.output.diff import review_json, review_lines
    from gatekeeper.contract.catalog import Catalog, is_published_in
    from gatekeeper.contract.loader import contract_files, load_contract
    from gatekeeper.contract.versions import rank

    # A catalog may lie inside the folder that is published, and what it holds is no candidate.
    files = [file for file in contract_files(contracts) if file in contracts or not is_published_in(root, file)]
    loaded = sorted(map(load_contract, files), key=lambda contract: (contract.name, rank(contract.version)))
    if not root.exists():
        root.mkdir(parents=True)
    published = Catalog(root)
    checked, facts = [], []
    for contract in loaded:
        done = publishing.publish(contract, published, today())
        said = {
            "published": f"is published in {root / contract.name / contract.version}",
            "unchanged": "is in the catalog already",
            "refused": "is not published",
        }
        lines = [*(review_lines(done.review) if done.review else ()), f"{contract.label} {said[done.outcome]}"]
        checked.append(CheckedFile(str(contract.path), done.review.diagnostics if done.review else (), lines))
        fact = {"name": contract.name, "version": contract.version, "outcome": done.outcome}
        facts.append(fact | {"diff": done.review and review_json(done.review)})
    finish(DiagnosticsReport("publish", checked, counted(len(checked), "contract"), {"contracts": facts}), output)
