/* As a plugin of librdkafka, reaches a client that confluent-kafka makes, and notes what it fails to deliver. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport.h"

#define INTERCEPTOR "gatekeeper"

Librdkafka rd;
static atomic_bool is_bound;
/* Each thread's last handle, until it is taken. If making the client fails, that is when the thread ends. */
static pthread_key_t newest;

static void let_go_untaken(void *handle) { handle_let_go(handle); }

const char *library_bind(const char *binding_file) {
    if (is_bound) return NULL;
    /* It stays open, since the functions are used for as long as the process lasts. */
    void *binding = dlopen(binding_file, RTLD_NOW | RTLD_NOLOAD);
    if (!binding) return binding_file;
#define FIND(result, name, ...) \
    if (!(*(void **)&rd.name = dlsym(binding, "rd_kafka_" #name))) return "rd_kafka_" #name;
    LIBRDKAFKA_FUNCTIONS(FIND)
    if (pthread_key_create(&newest, let_go_untaken)) return "pthread_key_create";
    is_bound = true;
    return NULL;
}

void failures_free(Failure *failures) {
    for (Failure *next; failures; failures = next) {
        next = failures->next;
        free(failures);
    }
}

void handle_let_go(Handle *handle) {
    if (!handle || atomic_fetch_sub(&handle->holders, 1) > 1) return;
    failures_free(handle->failures);
    pthread_mutex_destroy(&handle->lock);
    free(handle);
}

Handle *handle_take_newest(void) {
    Handle *taken = is_bound ? pthread_getspecific(newest) : NULL;
    if (taken) pthread_setspecific(newest, NULL);
    return taken;
}

bool handle_take_failures(Handle *handle, Failure **failures) {
    pthread_mutex_lock(&handle->lock);
    bool is_complete = !handle->lost_a_failure;
    *failures = handle->failures;
    handle->failures = NULL;
    handle->last_failure = &handle->failures;
    pthread_mutex_unlock(&handle->lock);
    return is_complete;
}

static Text copied(char **place, const void *bytes, size_t size) {
    if (!bytes) return (Text){NULL, NULL_SIZE};
    Text text = {memcpy(*place, bytes, size), (int64_t)size};
    *place += size;
    return text;
}

/* It runs on librdkafka's threads too, and so may neither wait nor call the client. It also hears of a record that
 * `produce` turns away for its topic or partition, which confluent-kafka's callback does not. */
static rd_kafka_resp_err_t on_acknowledgement(rd_kafka_t *client, rd_kafka_message_t *message, void *opaque) {
    (void)client;
    if (!message->err) return 0;
    Handle *handle = opaque;
    const char *topic = message->rkt ? rd.topic_name(message->rkt) : "";
    Failure *failure = malloc(sizeof *failure + strlen(topic) + message->key_len + message->len);
    if (failure) {
        char *place = (char *)(failure + 1);
        *failure = (Failure){.code = message->err, .partition = message->partition};
        failure->topic = copied(&place, topic, strlen(topic));
        failure->key = copied(&place, message->key, message->key_len);
        failure->value = copied(&place, message->payload, message->len);
    }
    pthread_mutex_lock(&handle->lock);
    if (failure) {
        *handle->last_failure = failure;
        handle->last_failure = &failure->next;
    } else {
        handle->lost_a_failure = true;
    }
    pthread_mutex_unlock(&handle->lock);
    return 0;
}

static rd_kafka_resp_err_t on_destroy(rd_kafka_t *client, void *opaque) {
    (void)client;
    ((Handle *)opaque)->client = NULL;
    return 0;
}

static rd_kafka_resp_err_t on_new(rd_kafka_t *client, const rd_kafka_conf_t *settings, void *opaque, char *problem,
                                  size_t problem_size) {
    (void)settings, (void)problem, (void)problem_size;
    Handle *handle = opaque;
    /* One that was not taken belongs to a client whose making failed. */
    handle_let_go(handle_take_newest());
    rd_kafka_resp_err_t error = rd.interceptor_add_on_destroy(client, INTERCEPTOR, on_destroy, handle);
    if (!error) error = rd.interceptor_add_on_acknowledgement(client, INTERCEPTOR, on_acknowledgement, handle);
    if (error) return error;
    handle->client = client;
    if (!pthread_setspecific(newest, handle)) handle->holders++;
    return 0;
}

/* A client's threads outlast on_destroy, and may still report failures. Its settings are the last of it to go. */
static rd_kafka_resp_err_t on_conf_destroy(void *opaque) {
    handle_let_go(opaque);
    return 0;
}

/* What librdkafka calls in each file of `plugin.library.paths`. */
__attribute__((visibility("default"))) rd_kafka_resp_err_t conf_init(rd_kafka_conf_t *settings, void **opaque,
                                                                     char *problem, size_t problem_size) {
    (void)opaque;
    Handle *handle = is_bound ? calloc(1, sizeof *handle) : NULL;
    if (!handle) {
        snprintf(problem, problem_size, "the compiled transport cannot take on a client");
        return RD_KAFKA_RESP_ERR__CRIT_SYS_RESOURCE;
    }
    handle->holders = 1;
    handle->last_failure = &handle->failures;
    pthread_mutex_init(&handle->lock, NULL);
    rd_kafka_resp_err_t error = rd.conf_interceptor_add_on_conf_destroy(settings, INTERCEPTOR, on_conf_destroy, handle);
    if (!error) return rd.conf_interceptor_add_on_new(settings, INTERCEPTOR, on_new, handle);
    handle_let_go(handle);
    return error;
}
