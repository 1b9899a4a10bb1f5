/* A libFuzzer target: any table and any bodies give sound Arrow arrays, and a bad record leaves no trace in them.
 *
 * An input is pieces, each after its size in two bytes: first a table, then bodies. seeds.py writes real ones.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "decoder.h"

#define MAX_BODIES 32
/* The limits of limits.py. A table without them is only ever built for a schema that is bounded in itself. */
#define MAX_FREE_VALUES 1000
#define VALUES_PER_BYTE 8

typedef struct {
    uint8_t *bytes;
    size_t size;
} Piece;

/* Each piece has an allocation of its own, so that the sanitizer sees a read of even one byte past it. */
static Piece next_piece(const uint8_t **data, size_t *left) {
    size_t size = (size_t)((*data)[0] | (*data)[1] << 8);
    if (size > *left - 2) size = *left - 2;
    Piece piece = {memcpy(malloc(size), *data + 2, size), size};
    *data += 2 + size;
    *left -= 2 + size;
    return piece;
}

/* The bytes that a reader of Arrow may look at in each buffer. */
static size_t buffer_size(const char *format, const struct ArrowArray *array, int buffer) {
    size_t length = (size_t)array->length;
    if (buffer == 0 || format[0] == 'b') return (length + 7) / 8;
    if (array->n_buffers == 2) return length * (format[0] == 'd' ? 16 : format[0] == 'f' ? 4 : 8);
    const int64_t *offsets = array->buffers[1];
    for (size_t n = 0; n < length; n++) assert(offsets[0] == 0 && offsets[n] <= offsets[n + 1]);
    return buffer == 1 ? (length + 1) * 8 : (size_t)offsets[length];
}

static void assert_same(Lane *mixed, Lane *clean, size_t rows) {
    assert(!mixed->spec.per_record || mixed->length == rows);
    struct ArrowSchema schemas[2];
    struct ArrowArray arrays[2];
    assert(lane_export(mixed, &schemas[0], &arrays[0]) && lane_export(clean, &schemas[1], &arrays[1]));
    assert(arrays[0].length == arrays[1].length && arrays[0].null_count == arrays[1].null_count);
    for (int buffer = 0; buffer < arrays[0].n_buffers; buffer++) {
        size_t size = buffer_size(schemas[0].format, &arrays[0], buffer);
        assert(memcmp(arrays[0].buffers[buffer], arrays[1].buffers[buffer], size) == 0);
    }
    for (int n = 0; n < 2; n++) {
        schemas[n].release(&schemas[n]);
        arrays[n].release(&arrays[n]);
    }
}

static void read_bodies(const Table *table, const uint8_t *data, size_t left) {
    Batch mixed, clean, block;
    assert(batch_open(&mixed, table, 0) && batch_open(&clean, table, 3) && batch_open(&block, table, 0));
    for (int n = 0; n < MAX_BODIES && left >= 2; n++) {
        Piece body = next_piece(&data, &left);
        size_t used;
        Outcome alone = batch_read(&mixed, body.bytes, body.size, NULL);
        if (alone == FINE) assert(batch_read(&clean, body.bytes, body.size, NULL) == FINE);
        Outcome in_block = batch_read(&block, body.bytes, body.size, &used);
        assert(used <= body.size && (alone == LEFT_OVER ? used < body.size : alone == in_block));
        free(body.bytes);
    }
    for (int64_t n = 0; n < table->header->lane_count; n++) assert_same(&mixed.lanes[n], &clean.lanes[n], clean.rows);
    batch_close(&mixed);
    batch_close(&clean);
    batch_close(&block);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t left) {
    if (left < 2) return 0;
    Piece packed = next_piece(&data, &left);
    Table table;
    if (table_load(&table, packed.bytes, packed.size) == FINE) {
        if (table.header->max_free_values > MAX_FREE_VALUES) table.header->max_free_values = MAX_FREE_VALUES;
        if (table.header->values_per_byte > VALUES_PER_BYTE) table.header->values_per_byte = VALUES_PER_BYTE;
        read_bodies(&table, data, left);
    }
    table_free(&table);
    free(packed.bytes);
    return 0;
}
