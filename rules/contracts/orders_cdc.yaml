# A table's changes as Debezium sends them: an envelope with the row before and after.
# A delete has `after: null` and is followed by a tombstone. Rules on after.x apply only where `after` is there.
name: orders_cdc
version: 1.0.0
description: Every change to the orders table.
owner: {team: orders-db, on_call: "#orders-oncall"}
consumers:
  - {team: risk, contact: "#risk", use: fraud model, pins: "1", fields: [op, after]}
topic: shop.public.orders
compatibility: BACKWARD
event_time: ts_ms
tombstones: forward
changelog: true         # a later record of a key replaces an earlier one, so a redrive must not bring an old row back
fields:
  op:                {type: string, values: [c, u, d, r]}
  ts_ms:             {type: timestamp, epoch: millis, nullable: true}
  before:            {type: record, nullable: true}
  after:             {type: record, nullable: true}
  after.id:          {type: long, min: 1}
  after.status:      {type: string, values: [placed, paid, shipped, cancelled]}
  after.total_cents: {type: long, unit: euro cents, min: 0, max: 2000000}
  after.email:       {type: string, nullable: true, sensitive: true}
  after.created_at:  {type: timestamp, epoch: micros, min: 2015-01-01}    # Debezium's MicroTimestamp is a plain long
rules:
  - {name: only_a_delete_has_no_row, sql: (op = 'd') = (after.id is null)}
guarantees:
  freshness: {p99: 30s}
