/* The part of librdkafka's public interface that the transport uses.
 *
 * It is declared here so that building needs no copy of librdkafka, and found when running so that the process has no
 * second one. A test holds these declarations against the library's own header, which it includes first.
 */
#ifndef GATEKEEPER_LIBRDKAFKA_H
#define GATEKEEPER_LIBRDKAFKA_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifndef RD_KAFKA_VERSION
typedef struct rd_kafka_s rd_kafka_t;
typedef struct rd_kafka_conf_s rd_kafka_conf_t;
typedef struct rd_kafka_headers_s rd_kafka_headers_t;
typedef struct rd_kafka_queue_s rd_kafka_queue_t;
typedef struct rd_kafka_topic_s rd_kafka_topic_t;
typedef struct rd_kafka_topic_conf_s rd_kafka_topic_conf_t;
typedef int rd_kafka_resp_err_t;
typedef unsigned rd_kafka_timestamp_type_t;

typedef struct rd_kafka_message_s {
    rd_kafka_resp_err_t err;
    rd_kafka_topic_t *rkt;
    int32_t partition;
    void *payload;
    size_t len;
    void *key;
    size_t key_len;
    int64_t offset;
    void *_private;
} rd_kafka_message_t;

enum {
    RD_KAFKA_VTYPE_END = 0,
    RD_KAFKA_VTYPE_RKT = 2,
    RD_KAFKA_VTYPE_PARTITION = 3,
    RD_KAFKA_VTYPE_VALUE = 4,
    RD_KAFKA_VTYPE_KEY = 5,
    RD_KAFKA_VTYPE_MSGFLAGS = 7,
    RD_KAFKA_VTYPE_TIMESTAMP = 8,
    RD_KAFKA_VTYPE_HEADERS = 10,
    RD_KAFKA_MSG_F_COPY = 2,
    RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE = -194,
};
#endif

typedef rd_kafka_resp_err_t OnNew(rd_kafka_t *, const rd_kafka_conf_t *, void *, char *, size_t);
typedef rd_kafka_resp_err_t OnConfDestroy(void *);
typedef rd_kafka_resp_err_t OnDestroy(rd_kafka_t *, void *);
typedef rd_kafka_resp_err_t OnAcknowledgement(rd_kafka_t *, rd_kafka_message_t *, void *);

/* Each function's result, its name after rd_kafka_, and its parameters. */
#define LIBRDKAFKA_FUNCTIONS(F)                                                                                      \
    F(rd_kafka_resp_err_t, conf_interceptor_add_on_new, rd_kafka_conf_t *, const char *, OnNew *, void *)            \
    F(rd_kafka_resp_err_t, conf_interceptor_add_on_conf_destroy, rd_kafka_conf_t *, const char *, OnConfDestroy *,   \
      void *)                                                                                                        \
    F(rd_kafka_resp_err_t, interceptor_add_on_destroy, rd_kafka_t *, const char *, OnDestroy *, void *)              \
    F(rd_kafka_resp_err_t, interceptor_add_on_acknowledgement, rd_kafka_t *, const char *, OnAcknowledgement *,      \
      void *)                                                                                                        \
    F(void *, opaque, const rd_kafka_t *)                                                                            \
    F(rd_kafka_queue_t *, queue_new, rd_kafka_t *)                                                                   \
    F(rd_kafka_queue_t *, queue_get_partition, rd_kafka_t *, const char *, int32_t)                                  \
    F(void, queue_forward, rd_kafka_queue_t *, rd_kafka_queue_t *)                                                   \
    F(void, queue_destroy, rd_kafka_queue_t *)                                                                       \
    F(ssize_t, consume_batch_queue, rd_kafka_queue_t *, int, rd_kafka_message_t **, size_t)                          \
    F(int64_t, message_timestamp, const rd_kafka_message_t *, rd_kafka_timestamp_type_t *)                           \
    F(rd_kafka_resp_err_t, message_headers, const rd_kafka_message_t *, rd_kafka_headers_t **)                       \
    F(const char *, message_errstr, const rd_kafka_message_t *)                                                      \
    F(void, message_destroy, rd_kafka_message_t *)                                                                   \
    F(rd_kafka_resp_err_t, header_get_all, const rd_kafka_headers_t *, size_t, const char **, const void **,         \
      size_t *)                                                                                                      \
    F(rd_kafka_headers_t *, headers_new, size_t)                                                                     \
    F(rd_kafka_resp_err_t, header_add, rd_kafka_headers_t *, const char *, ssize_t, const void *, ssize_t)           \
    F(void, headers_destroy, rd_kafka_headers_t *)                                                                   \
    F(rd_kafka_topic_t *, topic_new, rd_kafka_t *, const char *, rd_kafka_topic_conf_t *)                            \
    F(const char *, topic_name, const rd_kafka_topic_t *)                                                            \
    F(void, topic_destroy, rd_kafka_topic_t *)                                                                       \
    F(rd_kafka_resp_err_t, producev, rd_kafka_t *, ...)

#define AS_MEMBER(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
    LIBRDKAFKA_FUNCTIONS(AS_MEMBER)
} Librdkafka;

extern Librdkafka rd;

#endif
