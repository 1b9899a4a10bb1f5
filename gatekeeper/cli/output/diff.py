"""What `diff` and `publish` say of a change to a contract, for people and for programs."""

from typing import Any

from gatekeeper.ci.diff.review import Affected, Review
from gatekeeper.contract.model import Contract
from gatekeeper.wording import listing


def review_lines(result: Review) -> list[str]:
    head = f"{result.new.name} {result.old.version} to {result.new.version}"
    lines = [f"{head}: {f'a {result.needs} change' if result.changes else 'no change'}"]
    lines += [f"  {change.level!s}  {change.text}" for change in result.changes]
    if result.affected:
        lines += ["Consumers to tell:", *(f"  {each.level!s}  {_consumer(each)}" for each in result.affected)]
    for migration in result.migrations:
        lines.append(f"To go from {migration.field} to {migration.successor} without a break:")
        lines += [f"  {number}. {step}" for number, step in enumerate(migration.steps, start=1)]
    return lines


def review_json(result: Review) -> dict[str, Any]:
    return {
        "name": result.new.name,
        "old": result.old.version,
        "new": result.new.version,
        "needs": str(result.needs),
        "changes": [
            {"level": str(each.level), "field": each.field and each.field.name, "key": each.key, "text": each.text}
            for each in result.changes
        ],
        "consumers": [
            each.consumer.model_dump() | {"level": str(each.level), "fields": each.fields} for each in result.affected
        ],
        "migrations": [{"field": m.field, "successor": m.successor, "steps": m.steps} for m in result.migrations],
    }


def one_sided_json(old: Contract | None, new: Contract | None) -> dict[str, Any]:
    """As `review_json`, for a contract that is new or gone."""
    contract = old or new
    assert contract is not None
    consumers = old.consumers if old else ()
    return {
        "name": contract.name,
        "old": old and old.version,
        "new": new and new.version,
        "needs": "major" if old else "none",
        "changes": [],
        "consumers": [each.model_dump() | {"level": "major", "fields": each.fields or []} for each in consumers],
        "migrations": [],
    }


def _consumer(affected: Affected) -> str:
    consumer = affected.consumer
    details = [
        consumer.use,
        consumer.pins and f"pins {consumer.pins}",
        affected.fields and f"reads {listing(affected.fields)}",
    ]
    about = "; ".join(str(detail) for detail in details if detail)
    return f"{consumer.team}, {consumer.contact or 'no contact given'}" + (f" ({about})" if about else "")
