"""Quix Streams, exactly once, forwarding the original bytes to the topic that a plain predicate chooses."""

import re
import tempfile
from typing import Any

from quixstreams import Application, message_context

from benchmarks.loop.clients import CONSUMER_TUNING, PRODUCER_TUNING
from benchmarks.loop.job import SOURCE_HEADER, Job
from benchmarks.loop.peers.decoding import decoder

_RIDER = re.compile(r"rider-[0-9]{10}").fullmatch
_DRIVER = re.compile(r"driver-[0-9]{8}").fullmatch
_PHONE = re.compile(r"[+][0-9]{8,15}").fullmatch


def good_hour(hour: dict[str, Any]) -> bool:
    return (
        hour["reading_id"] >= 0
        and hour["season"] in {"winter", "spring", "summer", "fall"}
        and 1 <= hour["month"] <= 12
        and 0 <= hour["hour"] <= 23
        and 0 <= hour["weekday"] <= 6
        and hour["weather"] in {"clear", "misty", "rain"}
        and -20 <= hour["temp"] <= 50
        and -30 <= hour["feel_temp"] <= 60
        and 0 <= hour["humidity"] <= 1
        and (hour["windspeed"] is None or 0 <= hour["windspeed"] <= 70)
    )


def good_ride(ride: dict[str, Any]) -> bool:
    return (
        bool(_RIDER(ride["rider"]) and _DRIVER(ride["driver"]) and _PHONE(ride["phone"]))
        and ride["city"] in {"Shillong", "Guwahati", "Tura", "Jowai"}
        and len(ride["app_version"]) <= 16
        and len(ride["coupon"] or "") <= 24
        and len(ride["note"] or "") <= 200
        and 0 <= ride["distance_km"] <= 300
        and 1 <= ride["surge"] <= 5
        and 0 <= ride["wait_minutes"] <= 120
        and 1 <= ride["seats"] <= 6
        and 0 <= ride["duration_s"] <= 86_400
        and 0 <= ride["fare_paise"] <= 5_000_000
        and (ride["tip_paise"] is None or 0 <= ride["tip_paise"] <= 100_000)
        and (ride["rating"] is None or 1 <= ride["rating"] <= 5)
        and ride["status"] in {"done", "cancelled", "refunded"}
        and 0 <= ride["tax"] <= 5000
        and -90 <= ride["pickup"]["lat"] <= 90
        and -180 <= ride["pickup"]["lon"] <= 180
        and max(map(len, ride["tags"]), default=0) <= 20
        and max(map(len, ride["extras"].values()), default=0) <= 64
    )


def with_source(_value: bytes, _key: bytes, _timestamp_ms: int, headers: Any) -> list[tuple[str, Any]]:
    place = message_context()
    return [*(headers or ()), (SOURCE_HEADER, f"{place.topic}/{place.partition}/{place.offset}")]


def main() -> None:
    job = Job.given()
    decode, good = decoder(job.registry_url), {"flat": good_hour, "rich": good_ride}[job.shape]
    app = Application(
        job.bootstrap,
        consumer_group=job.group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=job.max_wait_ms / 1000,
        consumer_extra_config=CONSUMER_TUNING,
        # It produces one record at a time, so only a wait fills its requests.
        producer_extra_config={**PRODUCER_TUNING, "linger.ms": 100},
        state_dir=tempfile.gettempdir(),
        auto_create_topics=False,
    )
    source = app.topic(job.source, value_deserializer="bytes")
    validated, quarantine = (app.topic(name, value_serializer="bytes") for name in (job.validated, job.quarantine))
    frame = app.dataframe(source).set_headers(with_source)
    frame.to_topic(lambda value, *_: validated if good(decode(value)) else quarantine)
    app.run()


if __name__ == "__main__":
    main()
