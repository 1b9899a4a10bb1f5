/* What the transport's files share. Only module.c knows Python, and only it needs the interpreter's lock. */
#ifndef GATEKEEPER_TRANSPORT_H
#define GATEKEEPER_TRANSPORT_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "librdkafka.h"

#define NULL_SIZE (-1)

/* Bytes that belong to someone else. */
typedef struct {
    const char *bytes;
    int64_t size; /* NULL_SIZE for null */
} Text;

/* handle.c */

typedef struct Failure {
    struct Failure *next;
    int code;
    int32_t partition;
    Text topic, key, value; /* their bytes follow the struct */
} Failure;

/* One client. librdkafka and Python's object each hold it, and the last to let go frees it. */
typedef struct {
    _Atomic(rd_kafka_t *) client; /* NULL once it is destroyed */
    atomic_int holders;
    pthread_mutex_t lock; /* for what follows, which librdkafka's threads write */
    Failure *failures, **last_failure;
    bool lost_a_failure;
} Handle;

/* NULL, or else the name of what was not found. */
const char *library_bind(const char *binding_file);
/* That of the last client that this thread made, once. The caller lets go of it. */
Handle *handle_take_newest(void);
void handle_let_go(Handle *handle);
/* False where there was no memory to note one of them. The caller frees them either way. */
bool handle_take_failures(Handle *handle, Failure **failures);
void failures_free(Failure *failures);

/* consume.c */

typedef struct {
    char *bytes;
    size_t size, room;
} Buffer;

/* The buffers of Records, in kafka/records.py. */
enum { TABLE, BODIES, HEADER_SIZES, HEADER_PARTS, RECORD_BUFFERS, ERROR_TEXTS = RECORD_BUFFERS, ALL_BUFFERS };

typedef struct {
    int32_t partition;
    bool has_wide_names; /* some header's name is not ASCII */
    int error;
    int64_t error_offset;
    size_t ends[ALL_BUFFERS]; /* it starts where the run before it ends */
} Run;

typedef struct {
    Buffer buffers[ALL_BUFFERS];
    Run *runs;
    size_t run_count;
} Consumed;

/* False where memory ran out, and records are lost. Call consumed_free either way. */
bool consume(rd_kafka_queue_t *queue, int timeout_ms, size_t most, Consumed *consumed);
void consumed_free(Consumed *consumed);

/* produce.c */

typedef struct {
    const int64_t *items;
    size_t count;
} Numbers;

typedef struct {
    Text data;
    Numbers starts, sizes;
} Column;

#define MOST_PREFIX_BYTES 300

typedef struct {
    Text name;
    bool is_numbered;
    Column values; /* unless it is numbered */
    Text prefix;
    Numbers numbers;
} AddedHeader;

/* As in kafka/outputs.py. */
typedef struct {
    const char *topic;
    int32_t partition;
    Numbers timestamps_ms, first_headers, header_counts;
    Column keys, values, header_parts;
    const Text *dropped;
    const AddedHeader *added;
    size_t dropped_count, added_count;
} Copies;

/* Whether nothing in them points outside of its buffer. */
bool copies_are_sound(const Copies *copies);
/* How many were queued. */
size_t produce(rd_kafka_t *client, const Copies *copies);

#endif
