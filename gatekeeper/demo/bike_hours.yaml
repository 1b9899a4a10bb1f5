name: bike_hours
version: 1.0.0
owner: {team: bike-telemetry, on_call: "#bike-oncall"}
topic: bike.hours
reader_schemas: [bike_hours.avsc]
window: {size: 168, max_wait: 300ms, max_doubt: 1s}
producer: {header: x-host}
fields:
  event_time: {type: timestamp, unique: true}
  weather:    {type: string, values: [clear, misty, rain, heavy_rain]}
  temp:       {type: double, unit: celsius, min: -20, max: 50, varies: true}
  humidity:   {type: double, unit: fraction, min: 0, max: 1}
  count:      {type: long, unit: rides, min: 0}
