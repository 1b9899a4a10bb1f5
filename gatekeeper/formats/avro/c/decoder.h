/* What the parts of the compiled decoder share: the table that drives it, and the lanes that it fills.
 *
 * The decoder knows nothing of contracts. table.py describes a writer's schema as nodes, and says which of them feed
 * which lane. A lane is one flat Arrow array. Only module.c touches Python, so the rest runs without the GIL.
 */
#ifndef GATEKEEPER_DECODER_H
#define GATEKEEPER_DECODER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || !defined(__SIZEOF_INT128__)
#error "the compiled decoder needs a little-endian machine with 128-bit integers"
#endif

#define DECIMAL_DIGITS 38
#define DEEPEST_LIMIT 1000 /* No table may ask for more levels: each one is a frame on the C stack. */

/* The four enums below are repeated, in the same order, in table.py. */

typedef enum {
    NODE_NULL,
    NODE_BOOLEAN,
    NODE_INT,  /* from `low` to `high` */
    NODE_LONG, /* from `low` to `high` */
    NODE_FLOAT,
    NODE_DOUBLE,
    NODE_BYTES,
    NODE_STRING,
    NODE_FIXED,  /* of `high` bytes */
    NODE_ENUM,   /* a link for each symbol, not zero where the symbol is referred */
    NODE_UNION,  /* a link for each branch, the first being number `low` */
    NODE_RECORD, /* a link for each field */
    NODE_ARRAY,  /* one link */
    NODE_MAP,    /* one link */
    NODE_KINDS
} NodeKind;

typedef enum {
    REFER_ALWAYS = 1,
    REFER_UNLESS_UTF8 = 2,
    REFER_REPEATED_KEYS = 4,
    CHECK_UUID = 8,
    CHECK_DECIMAL = 16, /* of at most `low` digits */
} NodeFlag;

typedef enum {
    LANE_TRUE, /* true, whatever the value */
    LANE_ROW,  /* the number of the record among those kept */
    LANE_BOOLEAN,
    LANE_INTEGER, /* a number, the index of a symbol, or the length of a collection */
    LANE_FLOAT,
    LANE_DOUBLE,
    LANE_DECIMAL,
    LANE_TEXT,
    LANE_BINARY,
    LANE_KINDS
} LaneKind;

/* A record's outcome is the highest that it meets. */
typedef enum {
    FINE,
    REFERRED, /* Valid as far as this decoder can tell, but Python has to build its row or find its faults. */
    UNSOUND,
    PADDED_INT,
    WRONG_BLOCK_SIZE,
    LEFT_OVER,
    /* From here on, the end of the record cannot be found. */
    MALFORMED,
    LONG_NUMBER,
    BAD_BRANCH,
    NO_MEMORY,
} Outcome;

typedef struct {
    int64_t kind, flags, low, high;
    int64_t first_link, link_count;
    int64_t first_tap, tap_count; /* Links too: lane n takes the value, and lane ~n takes a null. */
} Node;

typedef struct {
    int64_t kind;
    int64_t per_record;   /* Exactly one entry for each record: a null where nothing fed the lane. */
    int64_t scale, shift; /* Of a decimal: the lane's scale, and that minus the writer's. */
} LaneSpec;

/* As bytes, a table is this header and then its nodes, lanes and links. The first node is the root. */
typedef struct {
    int64_t node_count, lane_count, link_count;
    int64_t max_depth, max_free_values, values_per_byte;
} Header;

typedef struct {
    Header *header;
    const Node *nodes;
    const LaneSpec *lanes;
    const int64_t *links;
} Table;

typedef struct {
    uint8_t *data;
    size_t size, capacity;
} Buffer;

typedef struct {
    LaneSpec spec;
    size_t length, kept; /* Entries past `kept` belong to the record being read. */
    size_t capacity;
    uint8_t *valid;  /* a byte for each entry */
    uint8_t *values; /* for text and binary, offsets into `text`, with a leading zero */
    Buffer text;
} Lane;

typedef struct {
    __int128 number; /* or the bits of a float */
    const uint8_t *bytes;
    size_t size;
} Value;

typedef struct {
    const Table *table;
    Lane *lanes;
    size_t rows;
    Buffer key_hashes; /* a stack, shared by the maps that are open */
} Batch;

/* The Arrow C data interface fixes these two layouts. */
struct ArrowSchema {
    const char *format, *name, *metadata;
    int64_t flags, n_children;
    struct ArrowSchema **children, *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length, null_count, offset, n_buffers, n_children;
    const void **buffers;
    struct ArrowArray **children, *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};

/* table.c */
Outcome table_load(Table *table, const void *data, size_t size);
void table_free(Table *table);

/* checks.c */
bool is_utf8(const uint8_t *bytes, size_t size);
bool is_uuid(const uint8_t *bytes, size_t size);
Outcome decimal_read(Value *value, int64_t precision);
bool decimal_shift(__int128 *number, int64_t shift);
uint64_t hash_of(const uint8_t *bytes, size_t size);
bool has_repeats(uint64_t *hashes, size_t count);

/* lanes.c */
bool buffer_append(Buffer *buffer, const void *bytes, size_t size);
bool lane_grow(Lane *lane, size_t more);
bool lane_export(Lane *lane, struct ArrowSchema *schema, struct ArrowArray *array);
bool batch_open(Batch *batch, const Table *table, size_t records);
Outcome batch_end_record(Batch *batch, Outcome outcome);
void batch_close(Batch *batch);

/* Without a value, appends a null. It is here so that the walk can take it in. */
static inline Outcome lane_append(Lane *lane, const Value *value, size_t row) {
    if (lane->length == lane->capacity && !lane_grow(lane, lane->capacity)) return NO_MEMORY;
    size_t at = lane->length;
    __int128 number = value ? value->number : 0;
    switch ((LaneKind)lane->spec.kind) {
    case LANE_TRUE: lane->values[at] = 1; break;
    case LANE_BOOLEAN: lane->values[at] = number != 0; break;
    case LANE_ROW: ((int64_t *)lane->values)[at] = (int64_t)row; break;
    case LANE_FLOAT: ((uint32_t *)lane->values)[at] = (uint32_t)number; break;
    case LANE_DECIMAL:
        if (!decimal_shift(&number, lane->spec.shift)) return REFERRED;
        memcpy(lane->values + at * sizeof number, &number, sizeof number);
        break;
    case LANE_TEXT:
    case LANE_BINARY:
        if (value && !buffer_append(&lane->text, value->bytes, value->size)) return NO_MEMORY;
        ((int64_t *)lane->values)[at + 1] = (int64_t)lane->text.size;
        break;
    default: ((uint64_t *)lane->values)[at] = (uint64_t)number;
    }
    lane->valid[lane->length++] = value != NULL;
    return FINE;
}

/* walk.c. Without `used`, the record has to take all of the bytes. */
Outcome batch_read(Batch *batch, const uint8_t *bytes, size_t size, size_t *used);

#endif
