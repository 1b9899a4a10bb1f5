"""Releasing the records that a repair's plans settle, under the same rules and ledger as a redrive.

The plan has compared each record with the validated ones, so no window is judged again.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from gatekeeper.columns.columns import OFFSET
from gatekeeper.judge.causes.sorting import Remedy
from gatekeeper.quarantine.actions.records import Original
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner
from gatekeeper.quarantine.actions.redrive.passes import PartitionWork, ReleasePasses
from gatekeeper.quarantine.actions.redrive.report import RedriveReport
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.actions.repair.inquiry import Inquiry
from gatekeeper.quarantine.actions.repair.plan import REMEDY, EpisodePlan, is_set
from gatekeeper.quarantine.actions.repair.sql_names import quoted_name
from gatekeeper.quarantine.actions.repair.surroundings import PARTITION
from gatekeeper.state.ledger_run import Signing


def carry_out(
    inquiry: Inquiry, plans: Sequence[EpisodePlan], passes: ReleasePasses, signing: Signing | None
) -> RedriveReport:
    """Without a `signing` for the ledger it is a dry run."""
    reader, examiner = inquiry.reader, inquiry.examiner
    if not plans:
        return RedriveReport(signing is not None, examiner.topics.validated)
    by_partition = pl.concat([plan.fates for plan in plans], how="diagonal").partition_by(PARTITION, as_dict=True)
    with passes.releaser(reader, examiner.registering() if signing else examiner, signing) as releaser:
        report, works = releaser.report, []
        releaser.require_partition(max(by_partition)[0])
        # A writer's ledger was read after any other writer was stopped, so it alone says what still waits.
        ledger = releaser.writer.ledger if releaser.writer else inquiry.ledger
        for (partition,), planned in sorted(by_partition.items()):
            done = [ledger.entry(partition, offset) for offset in planned[OFFSET]]
            report.earlier.update(each.outcome for each in done if each)
            waiting = planned.filter(pl.Series([each is None for each in done])).sort(OFFSET)
            is_unsure = waiting[REMEDY] == Remedy.UNSURE.value
            fates = waiting.filter(~is_unsure)
            report.unsure += waiting.height - fates.height
            passes.fates.add(partition, None, waiting[OFFSET].filter(is_unsure))
            if fates.is_empty():
                continue
            index = inquiry.quarantine.indexes[partition]
            index = replace(index, rows=index.rows.filter(pl.col("offset").is_in(fates[OFFSET].implode())))
            if report.changelog:
                keys = (record.key for records in index.load(reader, examiner.contract) for record in records)
                index = replace(index, key_hashes={hash(key) for key in keys if key is not None})
            works.append(PartitionWork(index, partial(_as_planned, fates)))
        passes.first(reader, releaser, works, inquiry.horizon)
    return report


def _as_planned(fates: pl.DataFrame, examiner: Examiner, records: Sequence[Original]) -> list[Candidate]:
    own = fates[fates[OFFSET].search_sorted(pl.Series([record.offset for record in records]))]
    specs = [field.column for field in examiner.contract.fields if is_set(field.name) in own.columns]
    given = {
        replace(spec, name=f"planned {spec.name}", path=(f"planned {spec.name}",)): own[spec.name] for spec in specs
    }
    fixes = [Fix(spec.name, quoted_name(planned.name)) for spec, planned in zip(specs, given, strict=True)]
    rows_by_fixes: defaultdict[tuple[Fix, ...], list[int]] = defaultdict(list)
    for row, flags in enumerate(zip(*(own[is_set(spec.name)] for spec in specs), strict=True)):
        if any(flags):
            rows_by_fixes[tuple(fix for fix, flag in zip(fixes, flags, strict=True) if flag)].append(row)
    return examiner.examine_repaired(records, examiner.repairs(records, rows_by_fixes, given))
