/* The arrays that a batch fills: growing them, dropping a bad record's entries, and handing them over to Arrow. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decoder.h"

#define ARROW_NULLABLE 2
#define FORMAT_BYTES 16

static const struct {
    size_t width;
    const char *format;
} LAYOUTS[LANE_KINDS] = {
    [LANE_TRUE] = {1, "b"},    [LANE_ROW] = {8, "l"},    [LANE_BOOLEAN] = {1, "b"},
    [LANE_INTEGER] = {8, "l"}, [LANE_FLOAT] = {4, "f"},  [LANE_DOUBLE] = {8, "g"},
    [LANE_DECIMAL] = {16, ""}, [LANE_TEXT] = {8, "U"},   [LANE_BINARY] = {8, "Z"},
};

static bool has_text(const Lane *lane) { return lane->spec.kind == LANE_TEXT || lane->spec.kind == LANE_BINARY; }

static bool resize(uint8_t **data, size_t size) {
    uint8_t *moved = realloc(*data, size);
    if (moved) *data = moved;
    return moved != NULL;
}

bool buffer_append(Buffer *buffer, const void *bytes, size_t size) {
    if (!size) return true;
    if (size > buffer->capacity - buffer->size) {
        size_t capacity = 2 * (buffer->size + size) + 256;
        if (!resize(&buffer->data, capacity)) return false;
        buffer->capacity = capacity;
    }
    memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    return true;
}

bool lane_grow(Lane *lane, size_t more) {
    size_t capacity = lane->capacity + more;
    if (!resize(&lane->valid, capacity) || !resize(&lane->values, (capacity + 1) * LAYOUTS[lane->spec.kind].width))
        return false;
    lane->capacity = capacity;
    return true;
}

/* It makes room for so many records, and takes more too. Call batch_close even when this fails. */
bool batch_open(Batch *batch, const Table *table, size_t records) {
    size_t count = (size_t)table->header->lane_count;
    *batch = (Batch){.table = table, .lanes = calloc(count + 1, sizeof(Lane))};
    for (size_t n = 0; batch->lanes && n < count; n++) {
        Lane *lane = &batch->lanes[n];
        lane->spec = table->lanes[n];
        /* Arrow's readers expect a buffer even where there is nothing in it. */
        if (!lane_grow(lane, records + 1) || (has_text(lane) && !resize(&lane->text.data, 1))) return false;
        if (has_text(lane)) ((int64_t *)lane->values)[0] = 0;
    }
    return batch->lanes != NULL;
}

/* Keeps the entries of a fine record, and takes back those of any other. */
Outcome batch_end_record(Batch *batch, Outcome outcome) {
    Lane *end = batch->lanes + batch->table->header->lane_count;
    for (Lane *lane = batch->lanes; outcome == FINE && lane < end; lane++)
        if (lane->spec.per_record && lane->length != lane->kept + 1)
            outcome = lane->length == lane->kept ? lane_append(lane, NULL, batch->rows) : REFERRED;
    for (Lane *lane = batch->lanes; lane < end; lane++) {
        if (outcome == FINE) {
            lane->kept = lane->length;
        } else {
            lane->length = lane->kept;
            if (has_text(lane)) lane->text.size = (size_t)((int64_t *)lane->values)[lane->length];
        }
    }
    batch->rows += outcome == FINE;
    return outcome;
}

void batch_close(Batch *batch) {
    for (int64_t n = 0; batch->lanes && n < batch->table->header->lane_count; n++) {
        free(batch->lanes[n].valid);
        free(batch->lanes[n].values);
        free(batch->lanes[n].text.data);
    }
    free(batch->lanes);
    free(batch->key_hashes.data);
}

/* Turns bytes of 0 and 1 into bits, in place, and counts the zeros. */
static int64_t pack_bits(uint8_t *bytes, size_t count) {
    size_t ones = 0;
    for (size_t first = 0; first < count; first += 8) {
        uint64_t eight = 0;
        if (count - first >= sizeof eight)
            memcpy(&eight, bytes + first, sizeof eight);
        else
            memcpy(&eight, bytes + first, count - first);
        /* Each product gathers in its top byte: the bytes' sum, and the bytes as bits. */
        ones += eight * 0x0101010101010101 >> 56;
        bytes[first / 8] = (uint8_t)(eight * 0x0102040810204080 >> 56);
    }
    return (int64_t)(count - ones);
}

static void release_schema(struct ArrowSchema *schema) {
    free(schema->private_data);
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array) {
    void **buffers = array->private_data;
    for (int n = 0; n < 3; n++) free(buffers[n]);
    free(buffers);
    array->release = NULL;
}

/* The array takes over the lane's memory, and the lane can then only be closed. */
bool lane_export(Lane *lane, struct ArrowSchema *schema, struct ArrowArray *array) {
    char *format = malloc(FORMAT_BYTES);
    const void **buffers = malloc(3 * sizeof *buffers);
    if (!format || !buffers) {
        free(format);
        free(buffers);
        return false;
    }
    if (lane->spec.kind == LANE_DECIMAL)
        snprintf(format, FORMAT_BYTES, "d:%d,%d", DECIMAL_DIGITS, (uint8_t)lane->spec.scale);
    else
        strcpy(format, LAYOUTS[lane->spec.kind].format);
    if (LAYOUTS[lane->spec.kind].width == 1) pack_bits(lane->values, lane->length);
    buffers[0] = lane->valid;
    buffers[1] = lane->values;
    buffers[2] = lane->text.data;
    *schema = (struct ArrowSchema){
        .format = format, .name = "", .flags = ARROW_NULLABLE, .release = release_schema, .private_data = format};
    *array = (struct ArrowArray){
        .length = (int64_t)lane->length,
        .null_count = pack_bits(lane->valid, lane->length),
        .n_buffers = has_text(lane) ? 3 : 2,
        .buffers = buffers,
        .release = release_array,
        .private_data = buffers,
    };
    *lane = (Lane){0};
    return true;
}
