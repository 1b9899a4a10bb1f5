name: rides
version: 1.0.0
owner: {team: rides-backend, on_call: "#rides-oncall"}
topic: rides
fields:
  city: {type: string, values: [Shillong, Tura, Jowai]}
  fare: {type: long, unit: rupees, min: 0, max: 5000}
