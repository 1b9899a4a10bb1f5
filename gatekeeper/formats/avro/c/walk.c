/* Walks one Avro body by a table: it checks every value, and gives those that are tapped to their lanes.
 *
 * A function here returns false when the walk cannot go on. A lesser problem is noted and the walk continues, so that
 * a record is only ever referred to Python after all of it was checked, and so that a file's next record can be found.
 */
#include <string.h>

#include "decoder.h"

#define INT_BYTES 5

typedef struct {
    Batch *batch;
    const Table *table;
    const uint8_t *start, *at, *end;
    int64_t values;
    Outcome outcome;
} Walk;

#define ALWAYS_INLINE inline __attribute__((always_inline))

static bool read_value(Walk *walk, const Node *node, int64_t depth);
static bool read_fields(Walk *walk, const Node *record, int64_t depth);

static inline bool note(Walk *walk, Outcome outcome) {
    if (outcome > walk->outcome) walk->outcome = outcome;
    return outcome < MALFORMED;
}

static inline const Node *child(const Walk *walk, const Node *node, int64_t number) {
    return &walk->table->nodes[walk->table->links[node->first_link + number]];
}

static inline bool read_long(Walk *walk, int64_t *number) {
    uint64_t bits = 0;
    const uint8_t *at = walk->at;
    for (int shift = 0;; shift += 7) {
        if (at == walk->end) return note(walk, MALFORMED);
        uint8_t byte = *at++;
        if (shift == 63 && byte > 1) return note(walk, LONG_NUMBER);
        bits |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) break;
    }
    walk->at = at;
    *number = (int64_t)(bits >> 1) ^ -(int64_t)(bits & 1);
    return true;
}

/* Java reads at most five bytes for an int, a symbol or a branch. The caller checks the range. */
static inline bool read_int(Walk *walk, int64_t *number) {
    const uint8_t *first = walk->at;
    return read_long(walk, number) && note(walk, walk->at - first > INT_BYTES ? PADDED_INT : FINE);
}

static inline bool read_fixed(Walk *walk, int64_t size, Value *value) {
    if (size < 0 || size > walk->end - walk->at) return note(walk, MALFORMED);
    value->bytes = walk->at;
    value->size = (size_t)size;
    walk->at += size;
    return true;
}

static inline bool read_bits(Walk *walk, size_t size, Value *value) {
    uint64_t bits = 0;
    if (!read_fixed(walk, (int64_t)size, value)) return false;
    memcpy(&bits, value->bytes, size);
    value->number = bits;
    return true;
}

static inline bool read_bytes(Walk *walk, Value *value) {
    int64_t size = 0;
    return read_long(walk, &size) && read_fixed(walk, size, value);
}

static inline bool read_string(Walk *walk, Value *value) {
    return read_bytes(walk, value) && note(walk, is_utf8(value->bytes, value->size) ? FINE : MALFORMED);
}

static bool read_key(Walk *walk, const Node *map) {
    Value key = {0};
    if (!read_string(walk, &key)) return false;
    if (!(map->flags & REFER_REPEATED_KEYS)) return true;
    uint64_t hash = hash_of(key.bytes, key.size);
    return buffer_append(&walk->batch->key_hashes, &hash, sizeof hash) || note(walk, NO_MEMORY);
}

/* A huge count is harmless: each item takes a byte or uses up one of the record's free values. */
static bool read_collection(Walk *walk, const Node *node, int64_t depth, Value *length) {
    Buffer *hashes = &walk->batch->key_hashes;
    size_t first_hash = hashes->size;
    for (;;) {
        int64_t count = 0, stated_size = 0;
        if (!read_long(walk, &count) || (count < 0 && !read_long(walk, &stated_size))) return false;
        if (!count) break;
        const uint8_t *block = walk->at;
        for (uint64_t left = count < 0 ? -(uint64_t)count : (uint64_t)count; left; left--, length->number++)
            if ((node->kind == NODE_MAP && !read_key(walk, node)) || !read_value(walk, child(walk, node, 0), depth + 1))
                return false;
        /* A reader that skips the field jumps by this size. */
        if (count < 0 && stated_size != walk->at - block) note(walk, WRONG_BLOCK_SIZE);
    }
    size_t keys = (hashes->size - first_hash) / sizeof(uint64_t);
    if (keys > 1 && has_repeats((uint64_t *)(hashes->data + first_hash), keys)) note(walk, REFERRED);
    hashes->size = first_hash;
    return true;
}

static ALWAYS_INLINE bool read_content(Walk *walk, const Node *node, int64_t depth, Value *value) {
    int64_t number = 0;
    switch ((NodeKind)node->kind) {
    case NODE_NULL: return true;
    case NODE_BOOLEAN: return read_bits(walk, 1, value) && note(walk, value->number > 1 ? UNSOUND : FINE);
    case NODE_INT:
    case NODE_LONG:
        if (!(node->kind == NODE_INT ? read_int(walk, &number) : read_long(walk, &number))) return false;
        value->number = number;
        return note(walk, number < node->low || number > node->high ? UNSOUND : FINE);
    case NODE_FLOAT: return read_bits(walk, 4, value);
    case NODE_DOUBLE: return read_bits(walk, 8, value);
    case NODE_BYTES: return read_bytes(walk, value);
    case NODE_STRING: return read_string(walk, value);
    case NODE_FIXED: return read_fixed(walk, node->high, value);
    case NODE_ENUM:
        if (!read_int(walk, &number)) return false;
        value->number = number;
        if (number < 0 || number >= node->link_count) return note(walk, UNSOUND);
        return note(walk, walk->table->links[node->first_link + number] ? REFERRED : FINE);
    case NODE_RECORD: return read_fields(walk, node, depth);
    case NODE_ARRAY:
    case NODE_MAP: return read_collection(walk, node, depth, value);
    default: return note(walk, MALFORMED); /* a union directly inside a union */
    }
}

static void check_flags(Walk *walk, const Node *node, Value *value) {
    if (node->flags & REFER_ALWAYS) note(walk, REFERRED);
    if (node->flags & REFER_UNLESS_UTF8 && !is_utf8(value->bytes, value->size)) note(walk, REFERRED);
    if (node->flags & CHECK_UUID && !is_uuid(value->bytes, value->size)) note(walk, UNSOUND);
    if (node->flags & CHECK_DECIMAL) note(walk, decimal_read(value, node->low));
}

/* Values and levels are counted as wire.py counts them: a union and its branch are one value, on one level. */
static ALWAYS_INLINE bool read_in_line(Walk *walk, const Node *node, int64_t depth) {
    const Header *limits = walk->table->header;
    if (++walk->values > limits->max_free_values + limits->values_per_byte * (walk->at - walk->start) ||
        depth > limits->max_depth)
        return note(walk, MALFORMED);
    if (node->kind == NODE_UNION) {
        int64_t branch = 0;
        if (!read_int(walk, &branch)) return false;
        if (branch < node->low || branch - node->low >= node->link_count) return note(walk, BAD_BRANCH);
        if (node->flags & REFER_ALWAYS) note(walk, REFERRED);
        node = child(walk, node, branch - node->low);
    }
    Value value = {0};
    if (!read_content(walk, node, depth, &value)) return false;
    if (node->flags) check_flags(walk, node, &value);
    for (int64_t n = 0; n < node->tap_count && walk->outcome == FINE; n++) {
        int64_t tap = walk->table->links[node->first_tap + n];
        Lane *lane = &walk->batch->lanes[tap < 0 ? ~tap : tap];
        if (!note(walk, lane_append(lane, tap < 0 ? NULL : &value, walk->batch->rows))) return false;
    }
    return true;
}

static bool read_value(Walk *walk, const Node *node, int64_t depth) { return read_in_line(walk, node, depth); }

/* Most values are a record's fields, which are read without a call for each. */
static bool read_fields(Walk *walk, const Node *record, int64_t depth) {
    for (int64_t field = 0; field < record->link_count; field++)
        if (!read_in_line(walk, child(walk, record, field), depth + 1)) return false;
    return true;
}

Outcome batch_read(Batch *batch, const uint8_t *bytes, size_t size, size_t *used) {
    Walk walk = {.batch = batch, .table = batch->table, .start = bytes, .at = bytes, .end = bytes + size};
    batch->key_hashes.size = 0;
    read_value(&walk, &batch->table->nodes[0], 0);
    if (used)
        *used = (size_t)(walk.at - bytes);
    else if (walk.at != walk.end)
        note(&walk, LEFT_OVER);
    return batch_end_record(batch, walk.outcome);
}
