"""Tracing a fault to its records: which subset has it, from which record to which, and what it does to a value.

Each span of records is screened cheaply for gross faults. Only where the screen fires, or a window fails, is a trace
fitted. A trace is then followed until its fault ends.
"""
