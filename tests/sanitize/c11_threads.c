/* The C11 threads that librdkafka uses, on POSIX threads.
 *
 * glibc's own call its internals directly, so ThreadSanitizer would see neither their locks nor their threads. They
 * have the layout of the POSIX types.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <threads.h>

_Static_assert(sizeof(mtx_t) == sizeof(pthread_mutex_t) && sizeof(cnd_t) == sizeof(pthread_cond_t) &&
                   sizeof(thrd_t) == sizeof(pthread_t) && sizeof(once_flag) == sizeof(pthread_once_t),
               "the C11 types are the POSIX ones");

#define MUTEX ((pthread_mutex_t *)mutex)
#define CONDITION ((pthread_cond_t *)condition)

static int outcome(int error) {
    return !error ? thrd_success : error == ETIMEDOUT ? thrd_timedout : error == EBUSY ? thrd_busy : thrd_error;
}

typedef struct {
    thrd_start_t work;
    void *argument;
} Start;

static void *run(void *given) {
    Start start = *(Start *)given;
    free(given);
    return (void *)(intptr_t)start.work(start.argument);
}

int thrd_create(thrd_t *thread, thrd_start_t work, void *argument) {
    Start *start = malloc(sizeof *start);
    if (!start) return thrd_nomem;
    *start = (Start){work, argument};
    int error = pthread_create(thread, NULL, run, start);
    if (error) free(start);
    return outcome(error);
}

int thrd_join(thrd_t thread, int *result) {
    void *returned;
    int error = pthread_join(thread, &returned);
    if (!error && result) *result = (int)(intptr_t)returned;
    return outcome(error);
}

int mtx_init(mtx_t *mutex, int type) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_settype(&kind, type & mtx_recursive ? PTHREAD_MUTEX_RECURSIVE : PTHREAD_MUTEX_NORMAL);
    int error = pthread_mutex_init(MUTEX, &kind);
    pthread_mutexattr_destroy(&kind);
    return outcome(error);
}

int thrd_detach(thrd_t thread) { return outcome(pthread_detach(thread)); }
void call_once(once_flag *flag, void (*work)(void)) { pthread_once((pthread_once_t *)flag, work); }
int mtx_lock(mtx_t *mutex) { return outcome(pthread_mutex_lock(MUTEX)); }
int mtx_trylock(mtx_t *mutex) { return outcome(pthread_mutex_trylock(MUTEX)); }
int mtx_unlock(mtx_t *mutex) { return outcome(pthread_mutex_unlock(MUTEX)); }
void mtx_destroy(mtx_t *mutex) { pthread_mutex_destroy(MUTEX); }
int cnd_init(cnd_t *condition) { return outcome(pthread_cond_init(CONDITION, NULL)); }
int cnd_signal(cnd_t *condition) { return outcome(pthread_cond_signal(CONDITION)); }
int cnd_broadcast(cnd_t *condition) { return outcome(pthread_cond_broadcast(CONDITION)); }
int cnd_wait(cnd_t *condition, mtx_t *mutex) { return outcome(pthread_cond_wait(CONDITION, MUTEX)); }
void cnd_destroy(cnd_t *condition) { pthread_cond_destroy(CONDITION); }

int cnd_timedwait(cnd_t *restrict condition, mtx_t *restrict mutex, const struct timespec *restrict until) {
    return outcome(pthread_cond_timedwait(CONDITION, MUTEX, until));
}
