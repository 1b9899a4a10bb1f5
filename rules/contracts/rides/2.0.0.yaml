# Step 3, contract: the notice has run out and the old field goes. Producers may now stop sending it.
name: rides
version: 2.0.0
description: One record for each completed ride.
owner: {team: rides-backend, on_call: "#rides-oncall"}
consumers:
  - {team: pricing, contact: "#pricing", use: surge model, pins: "2", fields: [fare_paise, city]}
  - {team: maps, contact: "#maps", use: arrival times, fields: [city, completed_at]}
topic: rides
compatibility: BACKWARD
change_policy: {notice: 90d}
event_time: completed_at
fields:
  ride_id:      {type: uuid, unique: true}
  city:         {type: string, values: [Shillong, Tura, Jowai]}
  completed_at: timestamp
  fare_paise:   {type: long, unit: paise, min: 0, max: 500000}
