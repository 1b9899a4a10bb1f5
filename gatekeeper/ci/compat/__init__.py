"""`gatekeeper compat`: a new Avro schema checked against earlier ones and against a contract."""
