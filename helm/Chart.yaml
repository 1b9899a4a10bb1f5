apiVersion: v2
name: kafka-gatekeeper
description: A Kafka stream gate with a quarantine. It stops records whose meaning has changed before a model reads them.
type: application
version: 0.1.0
appVersion: 0.1.0
# The disruption budget's unhealthyPodEvictionPolicy is on by default from this release.
kubeVersion: ">=1.27.0-0"
keywords: [kafka, avro, data-contracts]
