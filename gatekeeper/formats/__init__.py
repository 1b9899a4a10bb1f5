"""Bytes to columns and back.

`interface` says what a format has to provide, and `known` lists the formats, each of which has a folder here.
`framing` finds a value's schema id, and `decoder` joins the two to decode a batch.
"""
