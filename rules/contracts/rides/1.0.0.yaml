# Step 0 of a move from rupees to paise: fares are whole rupees.
name: rides
version: 1.0.0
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
  fare:         {type: long, unit: rupees, min: 0, max: 5000}
