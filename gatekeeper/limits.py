"""Every limit that users' input can meet. A test holds the table in docs/reference/limits.md to these numbers."""

# Fields and values, wherever they come from

MAX_FIELDS = 10_000
MAX_NAME_CHARS = 1000
"""YAML takes no plain key of over 1,024 characters, so a longer name could not be written in a contract."""
MAX_RECORD_VALUES = 5_000_000
"""Counted over all of a record's arrays and maps, since nested ones multiply. 16 MiB hold 4 million floats."""
MAX_DECIMAL_DIGITS = 150_000
"""Of a value, written out in full. PostgreSQL's numeric has up to 147,455."""

# Contracts

MAX_CONTRACT_BYTES = 4 * 2**20
MAX_CONTRACT_VALUES = 200_000
MAX_CONTRACT_DEPTH = 32
MAX_PATH_STEPS = 100
MAX_FORMAT_CHARS = 100
MAX_PROFILE_BYTES = 64 * 2**20
MAX_WINDOW_SIZE = 100_000
MAX_HORIZON_RECORDS = 10_000_000
TIMED_HORIZON_RECORDS = 1_000_000
"""A horizon given as a time also ends after this many records, which bounds its memory."""

# SQL

MAX_SQL_TOKENS = 2000
MAX_SQL_BRACKETS = 32
MAX_SQL_DEPTH = 200
MAX_SQL_PATTERN_SIZE = 1_000_000
MAX_SQL_TEXT_BYTES = 64 * 2**20
MAX_SQL_DIGITS = 1000
MAX_RULES = 10_000
MAX_CONTRACT_SQL_TOKENS = 100_000
MAX_CONTRACT_PATTERN_SIZE = 10_000_000

# Schemas and bodies

MAX_SCHEMA_CHARS = 8_000_000
MAX_SCHEMA_DEPTH = 100
MAX_SCHEMA_FIELDS = 50_000
MAX_REFERENCES = 500
MAX_RECORD_DEPTH = 200
MAX_FREE_VALUES = 1_000
"""How many more values a body may hold than its length pays for, at `VALUES_PER_BYTE`.

A whole batch is decoded at once, so a few bytes may cost this many values in each of thousands of records.
"""
VALUES_PER_BYTE = 8
MAX_MESSAGE_DEPTH = 100
"""Where the Protobuf libraries of consumers stop."""
MAX_IMPORTS = 10_000
MAX_PROTOC_CPU_S = 10
MAX_PROTOC_BYTES = 2 * 2**30
MAX_SCHEMA_RULES = 4 * MAX_SCHEMA_FIELDS
"""A field that may be null takes three schema objects."""
MAX_REF_TARGETS = 5000
"""The validator takes quadratic time to build for a chain of them."""
MAX_CHECKS_PER_VALUE = 10_000
"""How many schema objects may apply to one value, each as often as it is reached."""
MAX_RULE_CHAIN = 32
"""How many references and branches may follow each other for one value."""
MAX_SCHEMA_PATTERNS = 1000
MAX_PATTERN_STEPS = 100_000
"""For a pattern with lookaround or backreferences. Any other is matched in linear time."""

# Files

MAX_RECORD_CHARS = 64_000_000
MAX_UNENDED_CHARS = 200_000_000
"""A record that is too long is passed over, but only this far, since a small compressed file can go on for hours."""
MAX_ROW_LINES = 1_000
"""A quote that is still open after this many lines is taken for a stray one, before a second can close it."""
MAX_BLOCK_BYTES = 512 * 2**20
MAX_EMPTY_RECORDS = 1_000_000
"""A block can hold more records than bytes only if they take none, and a damaged count must not fill memory."""
MAX_ROW_GROUP_BYTES = 2_000_000_000
"""To unpack a Parquet row group's text and lists, where that is over `MAX_ROW_GROUP_RATIO` times the group."""
MAX_ROW_GROUP_RATIO = 100

# A running gate

MAX_WORKERS = 64
"""Each is a process with its own libraries and clients, so a slip of the finger could take a machine's memory."""
MAX_RECORD_BYTES = 16 * 2**20
MAX_WINDOW_BYTES = 32 * 2**20
"""Records that would make a partition hold more than this get an early verdict."""
MAX_HELD_BYTES = 128 * 2**20
"""Above this, only the few partitions that are closest to a full window go on fetching."""
MAX_LOOKBACK_BYTES = 64 * 2**20
"""Of the texts and arrays in one window. Twice what can wait for a verdict, so that a window always looks back."""
MAX_FETCH_BYTES = 32 * 2**10
"""Compressed. The client unpacks a whole fetch before it counts, and zstd can make a gigabyte of 160 kB."""
MAX_UNPACKED_BATCH_BYTES = 100_000_000
MAX_WRITERS = 1000
"""How many writer schemas stay prepared. Beyond it the least recently used is prepared again when it returns."""
MAX_WRITER_INCIDENTS = 100
"""How many incidents about writers' schemas a partition has open. Each is a line in the log and a metric's series."""
MAX_CLOSED_EPISODES = 256
"""How many a partition keeps. It bounds a gate's memory and its start, whatever the quarantine's retention."""
LOOK_BACK_RECORDS = 600
"""How many earlier records of a partition count as evidence of a fault in a subset."""
LOOK_AHEAD_RECORDS = 500
"""And how many later ones, while records look faulty. Both have five or six of a subset with 1% of the traffic."""
MAX_SEGMENTS = 2000
"""How many segments of a field have their usual size in the profile. Others are learned as they come."""
MAX_MOVED_SEGMENTS = 256
"""How many of a field's new or moved segments a partition remembers."""
MAX_OPEN_TRACES = 32
"""For each field of a partition. Past it, the faults of further subsets are left to the window's checks."""
MAX_LABEL_BYTES = 512
MAX_FAULT_DETAIL_BYTES = 2048
"""Both are what a header holds, so `quarantine summary` finds in a record the name that its incident's id came from."""
MAX_STATE_BYTES = 256 * 2**20
MIN_STATE_RECORD_BYTES = 16 * 2**10
"""What the state topic must take. Orders and pages of claims are never cut, and are smaller than this."""

# The registry

MAX_REGISTRY_REQUEST_S = 5
"""For the whole exchange with one address, unless `schema.registry.timeout` says otherwise."""
MAX_REGISTRY_ANSWER_BYTES = 32 * 2**20
MAX_LOOKUPS_PER_S = 200
MAX_MIRRORED_VERSIONS = 100

# Other commands

MAX_FIXTURES = 1_000_000
MAX_FIXTURE_LENGTH = 10_000
MAX_FIXTURE_ELEMENTS = 1_000_000
"""In the arrays and maps of one record. Each is drawn on its own, and a record may be tried many times."""
MAX_FIXTURE_SET_ELEMENTS = 30_000_000
FIXTURE_CHARS_PER_ELEMENT = 10
MAX_NOTE_CHARS = 1000
MAX_PROPERTIES_BYTES = 2**20
