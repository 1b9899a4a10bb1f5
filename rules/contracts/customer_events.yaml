# Several kinds of event on one topic, as one Avro union or as separate schemas.
name: customer_events
version: 1.0.0
description: What customers do in the shop.
owner: {team: storefront, on_call: "#storefront-oncall"}
consumers:
  - {team: growth, contact: "#growth", use: churn model, pins: "1", fields: [customer_id, occurred_at, Purchased.amount]}
  - {team: search, contact: "#search", use: ranking model, pins: "1", fields: [customer_id, Viewed.sku, Viewed.dwell]}
topic: customer.events
compatibility: BACKWARD_TRANSITIVE
change_policy: {notice: 60d}
event_time: occurred_at
fields:                 # of every kind below
  event_id:    {type: uuid, unique: {within: 1h}}     # phones send an event again when they get no answer
  customer_id: {type: string, pattern: '^c_[0-9a-z]{8}$'}
  occurred_at: timestamp
records:
  SignedUp:
    fields:
      email:   {type: string, pattern: '^[^@\s]+@[^@\s]+$', sensitive: true}
      country: {type: string, pattern: '^[A-Z]{2}$'}
      age:     {type: int, unit: years, min: 13, max: 120, nullable: true, sentinels: [-1], max_null_share: 0.6}
  Viewed:
    fields:
      sku:   {type: string, min_length: 1}
      dwell: {type: long, unit: milliseconds, min: 0, max: 3600000, varies: true}
  Purchased:
    fields:
      amount:           {type: decimal, scale: 2, unit: EUR, min: 0.01, max: 20000}
      discount:         {type: decimal, scale: 2, unit: EUR, min: 0}
      items:            {type: array, min_length: 1}
      items[].quantity: {type: int, unit: pieces, min: 1, max: 999}
    rules:
      - {name: discount_within_amount, sql: discount <= amount}
other_records: forward  # a new kind of event passes unjudged until it is listed
guarantees:
  freshness: {p99: 2m}
  max_silence: 10m
  late: {after: 1d, on_fail: warn}
