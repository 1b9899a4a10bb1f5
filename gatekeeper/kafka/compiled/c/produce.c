/* Hands records that lie in columns to librdkafka, which copies them. */
#include <string.h>

#include "transport.h"

#define MOST_DIGITS 20 /* with a sign */

static Text item(const Column *column, size_t place) {
    int64_t size = column->sizes.items[place];
    return size < 0 ? (Text){NULL, NULL_SIZE} : (Text){column->data.bytes + column->starts.items[place], size};
}

static bool lies_inside(const Column *column, size_t first, size_t count) {
    if (column->starts.count != column->sizes.count || first > column->sizes.count ||
        count > column->sizes.count - first)
        return false;
    for (size_t place = first; place < first + count; place++) {
        int64_t start = column->starts.items[place], size = column->sizes.items[place];
        if (size >= 0 && (start < 0 || size > column->data.size - start)) return false;
    }
    return true;
}

static bool headers_are_sound(const Copies *copies, size_t place) {
    int64_t first = copies->first_headers.items[place], count = copies->header_counts.items[place];
    if (first < 0 || count < 0 || !lies_inside(&copies->header_parts, 2 * (size_t)first, 2 * (size_t)count))
        return false;
    for (int64_t n = first; n < first + count; n++)
        if (copies->header_parts.sizes.items[2 * n] < 0) return false;
    return true;
}

bool copies_are_sound(const Copies *copies) {
    size_t count = copies->timestamps_ms.count;
    bool sound = copies->first_headers.count == count && copies->header_counts.count == count &&
                 lies_inside(&copies->keys, 0, count) && lies_inside(&copies->values, 0, count);
    for (const AddedHeader *added = copies->added; sound && added < copies->added + copies->added_count; added++)
        sound = added->is_numbered ? added->numbers.count == count && added->prefix.size <= MOST_PREFIX_BYTES
                                   : lies_inside(&added->values, 0, count);
    for (size_t place = 0; sound && place < count; place++) sound = headers_are_sound(copies, place);
    return sound;
}

/* It is written backwards from `end`. */
static Text numbered(Text prefix, int64_t number, char *end) {
    char *start = end;
    uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do *--start = (char)('0' + rest % 10);
    while (rest /= 10);
    if (number < 0) *--start = '-';
    start = memcpy(start - prefix.size, prefix.bytes, (size_t)prefix.size);
    return (Text){start, end - start};
}

static bool is_dropped(const Copies *copies, Text name) {
    for (const Text *each = copies->dropped; each < copies->dropped + copies->dropped_count; each++)
        if (each->size == name.size && !memcmp(each->bytes, name.bytes, (size_t)name.size)) return true;
    return false;
}

static size_t filled_size(Text text) { return text.size < 0 ? 0 : (size_t)text.size; }

static bool add_header(rd_kafka_headers_t *headers, Text name, Text value) {
    return !rd.header_add(headers, name.bytes, (ssize_t)name.size, value.bytes, (ssize_t)filled_size(value));
}

static bool add_headers(rd_kafka_headers_t *headers, const Copies *copies, size_t place) {
    size_t first = (size_t)copies->first_headers.items[place], count = (size_t)copies->header_counts.items[place];
    for (size_t n = first; n < first + count; n++) {
        Text name = item(&copies->header_parts, 2 * n);
        if (!is_dropped(copies, name) && !add_header(headers, name, item(&copies->header_parts, 2 * n + 1)))
            return false;
    }
    char room[MOST_PREFIX_BYTES + MOST_DIGITS];
    for (const AddedHeader *added = copies->added; added < copies->added + copies->added_count; added++) {
        Text value = added->is_numbered ? numbered(added->prefix, added->numbers.items[place], room + sizeof room)
                                        : item(&added->values, place);
        if (value.bytes && !add_header(headers, added->name, value)) return false;
    }
    return true;
}

/* The message's opaque pointer stays NULL: confluent-kafka's delivery callback would take any other for its own. */
static bool produce_one(rd_kafka_t *client, rd_kafka_topic_t *topic, const Copies *copies, size_t place) {
    rd_kafka_headers_t *headers = rd.headers_new((size_t)copies->header_counts.items[place] + copies->added_count);
    Text key = item(&copies->keys, place), value = item(&copies->values, place);
    bool is_queued = add_headers(headers, copies, place) &&
                     !rd.producev(client, RD_KAFKA_VTYPE_RKT, topic,
                                  RD_KAFKA_VTYPE_PARTITION, copies->partition,
                                  RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY,
                                  RD_KAFKA_VTYPE_KEY, key.bytes, filled_size(key),
                                  RD_KAFKA_VTYPE_VALUE, value.bytes, filled_size(value),
                                  RD_KAFKA_VTYPE_TIMESTAMP, copies->timestamps_ms.items[place],
                                  RD_KAFKA_VTYPE_HEADERS, headers, RD_KAFKA_VTYPE_END);
    /* librdkafka owns them only once it has taken the record. */
    if (!is_queued) rd.headers_destroy(headers);
    return is_queued;
}

size_t produce(rd_kafka_t *client, const Copies *copies) {
    rd_kafka_topic_t *topic = rd.topic_new(client, copies->topic, NULL);
    if (!topic) return 0;
    size_t count = 0;
    while (count < copies->timestamps_ms.count && produce_one(client, topic, copies, count)) count++;
    rd.topic_destroy(topic);
    return count;
}
