/* Copies consumed messages into buffers. None outlives the call, since it would hold on to its whole fetch. */
#include <stdlib.h>
#include <string.h>

#include "transport.h"

#define FIRST_ROOM 4096

static bool append(Buffer *buffer, const void *bytes, size_t size) {
    if (size > buffer->room - buffer->size) {
        size_t room = 2 * buffer->room + size + FIRST_ROOM;
        char *larger = realloc(buffer->bytes, room);
        if (!larger) return false;
        buffer->bytes = larger;
        buffer->room = room;
    }
    if (size) memcpy(buffer->bytes + buffer->size, bytes, size);
    buffer->size += size;
    return true;
}

static int64_t size_of(const void *bytes, size_t size) { return bytes ? (int64_t)size : NULL_SIZE; }

static bool append_unless_null(Buffer *buffer, const void *bytes, size_t size) {
    return !bytes || append(buffer, bytes, size);
}

static bool is_ascii(const char *text, size_t size) {
    unsigned char all = 0;
    for (size_t at = 0; at < size; at++) all |= (unsigned char)text[at];
    return all < 0x80;
}

static bool add_record(Buffer *buffers, Run *run, const rd_kafka_message_t *message) {
    rd_kafka_headers_t *headers;
    const char *name;
    const void *value;
    size_t count = 0, size;
    if (!rd.message_headers(message, &headers)) {
        for (; !rd.header_get_all(headers, count, &name, &value, &size); count++) {
            int64_t sizes[] = {(int64_t)strlen(name), size_of(value, size)};
            run->has_wide_names |= !is_ascii(name, (size_t)sizes[0]);
            if (!append(&buffers[HEADER_SIZES], sizes, sizeof sizes) ||
                !append(&buffers[HEADER_PARTS], name, (size_t)sizes[0]) ||
                !append_unless_null(&buffers[HEADER_PARTS], value, size))
                return false;
        }
    }
    int64_t row[] = {message->offset, rd.message_timestamp(message, NULL), size_of(message->key, message->key_len),
                     size_of(message->payload, message->len), (int64_t)count};
    return append(&buffers[TABLE], row, sizeof row) &&
           append_unless_null(&buffers[BODIES], message->key, message->key_len) &&
           append_unless_null(&buffers[BODIES], message->payload, message->len);
}

static bool add(Consumed *consumed, const rd_kafka_message_t *message) {
    Run *run = consumed->run_count ? &consumed->runs[consumed->run_count - 1] : NULL;
    if (!run || run->error || run->partition != message->partition) {
        run = &consumed->runs[consumed->run_count++];
        *run = (Run){.partition = message->partition};
    }
    bool added;
    if (message->err) {
        const char *text = rd.message_errstr(message);
        run->error = message->err;
        run->error_offset = message->offset;
        added = !text || append(&consumed->buffers[ERROR_TEXTS], text, strlen(text));
    } else {
        added = add_record(consumed->buffers, run, message);
    }
    for (int n = 0; n < ALL_BUFFERS; n++) run->ends[n] = consumed->buffers[n].size;
    return added;
}

/* librdkafka would wait for as many as it is asked for. */
static size_t take(rd_kafka_queue_t *queue, int timeout_ms, rd_kafka_message_t **messages, size_t most) {
    ssize_t first = timeout_ms ? rd.consume_batch_queue(queue, timeout_ms, messages, 1) : 0;
    size_t count = first > 0 ? (size_t)first : 0;
    ssize_t others = count < most ? rd.consume_batch_queue(queue, 0, messages + count, most - count) : 0;
    return count + (others > 0 ? (size_t)others : 0);
}

bool consume(rd_kafka_queue_t *queue, int timeout_ms, size_t most, Consumed *consumed) {
    *consumed = (Consumed){0};
    rd_kafka_message_t **messages = malloc(most * sizeof *messages);
    if (!messages) return false;
    size_t count = take(queue, timeout_ms, messages, most);
    bool is_whole = !count || (consumed->runs = malloc(count * sizeof *consumed->runs));
    for (size_t n = 0; n < count; n++) {
        is_whole = is_whole && add(consumed, messages[n]);
        rd.message_destroy(messages[n]);
    }
    free(messages);
    return is_whole;
}

void consumed_free(Consumed *consumed) {
    for (int n = 0; n < ALL_BUFFERS; n++) free(consumed->buffers[n].bytes);
    free(consumed->runs);
}
