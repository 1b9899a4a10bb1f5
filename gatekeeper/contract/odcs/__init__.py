"""The Open Data Contract Standard, version 3: read as a contract, and written from one."""
