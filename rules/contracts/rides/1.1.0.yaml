# Step 1, expand: the new field is optional, so old and new producers both pass, and the notice begins.
name: rides
version: 1.1.0
description: One record for each completed ride.
owner: {team: rides-backend, on_call: "#rides-oncall"}
consumers:
  - {team: pricing, contact: "#pricing", use: surge model, pins: "1", fields: [fare, city]}
  - {team: maps, contact: "#maps", use: arrival times, fields: [city, completed_at]}
topic: rides
compatibility: BACKWARD
change_policy: {notice: 90d}
event_time: completed_at
fields:
  ride_id:      {type: uuid, unique: true}
  city:         {type: string, values: [Shillong, Tura, Jowai]}
  completed_at: timestamp
  fare:         {type: long, unit: rupees, min: 0, max: 5000,
                 deprecated: {since: 2026-12-01, remove_after: 2027-03-01, use: fare_paise}}
  fare_paise:   {type: long, unit: paise, min: 0, max: 500000, optional: true}
rules:
  - {name: both_fares_agree, sql: abs(fare_paise - fare * 100) < 100}
