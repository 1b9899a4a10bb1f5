/* The transport for Python, as _native.pyi describes it. */
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <string.h>

#include "transport.h"

#define MOST_NAMES 32
#define MOST_CONSUMED 1000000

typedef struct {
    PyObject_HEAD
    Handle *handle;
    rd_kafka_queue_t *queue;
    bool is_released;
} Client;

static PyObject *client_type;

static rd_kafka_t *usable(Client *self) {
    rd_kafka_t *client = self->is_released ? NULL : self->handle->client;
    if (!client) PyErr_SetString(PyExc_RuntimeError, "the client is closed");
    return client;
}

static rd_kafka_queue_t *queue_of(Client *self) {
    rd_kafka_t *client = usable(self);
    if (client && !self->queue) self->queue = rd.queue_new(client);
    return client ? self->queue : NULL;
}

static PyObject *client_forward(Client *self, PyObject *arguments) {
    const char *topic;
    int partition;
    if (!PyArg_ParseTuple(arguments, "si", &topic, &partition) || !queue_of(self)) return NULL;
    if (partition < 0) return PyErr_Format(PyExc_ValueError, "%s has no partition %d", topic, partition);
    rd_kafka_queue_t *own;
    Py_BEGIN_ALLOW_THREADS
    if ((own = rd.queue_get_partition(self->handle->client, topic, partition))) {
        rd.queue_forward(own, self->queue);
        rd.queue_destroy(own);
    }
    Py_END_ALLOW_THREADS
    return own ? Py_NewRef(Py_None) : PyErr_Format(PyExc_RuntimeError, "%s/%d has no queue", topic, partition);
}

static PyObject *run_of(const Consumed *consumed, size_t number) {
    const Run *run = &consumed->runs[number];
    const char *bytes[ALL_BUFFERS];
    Py_ssize_t sizes[ALL_BUFFERS];
    for (int n = 0; n < ALL_BUFFERS; n++) {
        size_t start = number ? run[-1].ends[n] : 0;
        sizes[n] = (Py_ssize_t)(run->ends[n] - start);
        bytes[n] = sizes[n] ? consumed->buffers[n].bytes + start : "";
    }
    return Py_BuildValue("i(y#y#y#y#)NiNL", (int)run->partition, bytes[TABLE], sizes[TABLE], bytes[BODIES],
                         sizes[BODIES], bytes[HEADER_SIZES], sizes[HEADER_SIZES], bytes[HEADER_PARTS],
                         sizes[HEADER_PARTS], PyBool_FromLong(run->has_wide_names), run->error,
                         PyUnicode_DecodeUTF8(bytes[ERROR_TEXTS], sizes[ERROR_TEXTS], "replace"),
                         (long long)run->error_offset);
}

static PyObject *client_consume(Client *self, PyObject *arguments) {
    int timeout_ms, most;
    if (!PyArg_ParseTuple(arguments, "ii", &timeout_ms, &most) || !queue_of(self)) return NULL;
    if (timeout_ms < 0 || most < 1 || most > MOST_CONSUMED)
        return PyErr_Format(PyExc_ValueError, "a poll must end, and take from 1 to %d records", MOST_CONSUMED);
    Consumed consumed;
    bool is_whole;
    Py_BEGIN_ALLOW_THREADS
    is_whole = consume(self->queue, timeout_ms, (size_t)most, &consumed);
    Py_END_ALLOW_THREADS
    PyObject *runs = is_whole ? PyList_New((Py_ssize_t)consumed.run_count) : PyErr_NoMemory();
    for (size_t n = 0; runs && n < consumed.run_count; n++) {
        PyObject *run = run_of(&consumed, n);
        if (!run || PyList_SetItem(runs, (Py_ssize_t)n, run) < 0) Py_CLEAR(runs);
    }
    consumed_free(&consumed);
    return runs;
}

/* The arrays that one call reads. Everything else that it reads is bytes, in tuples that the caller holds. */
typedef struct {
    Py_buffer views[2 * MOST_NAMES + 9];
    size_t count;
} Views;

static bool read_text(PyObject *given, Text *text) {
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(given, &bytes, &size) < 0) return false;
    *text = (Text){bytes, size};
    return true;
}

static bool read_numbers(Views *views, PyObject *given, Numbers *numbers) {
    Py_buffer *view = &views->views[views->count];
    if (PyObject_GetBuffer(given, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0) return false;
    views->count++;
    *numbers = (Numbers){view->buf, (size_t)view->len / sizeof(int64_t)};
    bool is_whole = view->format && (!strcmp(view->format, "l") || !strcmp(view->format, "q"));
    if (is_whole && view->itemsize == sizeof(int64_t) && (uintptr_t)view->buf % _Alignof(int64_t) == 0) return true;
    PyErr_SetString(PyExc_TypeError, "numbers must be signed integers of 64 bits, aligned and in the machine's order");
    return false;
}

static bool is_tuple_of(Py_ssize_t size, PyObject *given) {
    return PyTuple_Check(given) && PyTuple_Size(given) == size;
}

static bool read_column(Views *views, PyObject *given, Column *column) {
    if (!is_tuple_of(3, given)) return PyErr_Format(PyExc_TypeError, "a column is a tuple of data, starts and sizes");
    return read_text(PyTuple_GetItem(given, 0), &column->data) &&
           read_numbers(views, PyTuple_GetItem(given, 1), &column->starts) &&
           read_numbers(views, PyTuple_GetItem(given, 2), &column->sizes);
}

static bool read_added(Views *views, PyObject *given, AddedHeader *added) {
    if (!is_tuple_of(2, given)) return PyErr_Format(PyExc_TypeError, "an added header is a tuple of a name and values");
    PyObject *values = PyTuple_GetItem(given, 1);
    if (!read_text(PyTuple_GetItem(given, 0), &added->name)) return false;
    added->is_numbered = is_tuple_of(2, values);
    if (!added->is_numbered) return read_column(views, values, &added->values);
    return read_text(PyTuple_GetItem(values, 0), &added->prefix) &&
           read_numbers(views, PyTuple_GetItem(values, 1), &added->numbers);
}

static bool read_copies(Views *views, PyObject *arguments, Copies *copies, Text *dropped, AddedHeader *added) {
    PyObject *timestamps, *keys, *values, *parts, *firsts, *counts, *all_dropped, *all_added;
    if (!PyArg_ParseTuple(arguments, "siOOOOOOO!O!", &copies->topic, &copies->partition, &timestamps, &keys, &values,
                          &parts, &firsts, &counts, &PyTuple_Type, &all_dropped, &PyTuple_Type, &all_added))
        return false;
    copies->dropped_count = (size_t)PyTuple_Size(all_dropped);
    copies->added_count = (size_t)PyTuple_Size(all_added);
    if (copies->dropped_count > MOST_NAMES || copies->added_count > MOST_NAMES)
        return PyErr_Format(PyExc_ValueError, "at most %d headers can be dropped or added", MOST_NAMES);
    bool is_read = read_numbers(views, timestamps, &copies->timestamps_ms) && read_column(views, keys, &copies->keys) &&
                   read_column(views, values, &copies->values) && read_column(views, parts, &copies->header_parts) &&
                   read_numbers(views, firsts, &copies->first_headers) &&
                   read_numbers(views, counts, &copies->header_counts);
    for (size_t n = 0; is_read && n < copies->dropped_count; n++)
        is_read = read_text(PyTuple_GetItem(all_dropped, (Py_ssize_t)n), &dropped[n]);
    for (size_t n = 0; is_read && n < copies->added_count; n++)
        is_read = read_added(views, PyTuple_GetItem(all_added, (Py_ssize_t)n), &added[n]);
    if (is_read && !copies_are_sound(copies))
        return PyErr_Format(PyExc_ValueError, "a column is too short, or points outside of its data");
    return is_read;
}

static PyObject *client_produce(Client *self, PyObject *arguments) {
    Text dropped[MOST_NAMES];
    AddedHeader added[MOST_NAMES];
    Copies copies = {.dropped = dropped, .added = added};
    Views views;
    views.count = 0;
    PyObject *result = NULL;
    rd_kafka_t *client = usable(self);
    if (client && read_copies(&views, arguments, &copies, dropped, added)) {
        size_t count;
        Py_BEGIN_ALLOW_THREADS
        count = produce(client, &copies);
        Py_END_ALLOW_THREADS
        result = PyLong_FromSize_t(count);
    }
    while (views.count) PyBuffer_Release(&views.views[--views.count]);
    return result;
}

static PyObject *client_take_undelivered(Client *self, PyObject *Py_UNUSED(arguments)) {
    Failure *failures;
    PyObject *taken = handle_take_failures(self->handle, &failures) ? PyList_New(0) : PyErr_NoMemory();
    for (const Failure *each = failures; taken && each; each = each->next) {
        PyObject *one = Py_BuildValue("is#iy#y#", each->code, each->topic.bytes, (Py_ssize_t)each->topic.size,
                                      (int)each->partition, each->key.bytes, (Py_ssize_t)each->key.size,
                                      each->value.bytes, (Py_ssize_t)each->value.size);
        if (!one || PyList_Append(taken, one) < 0) Py_CLEAR(taken);
        Py_XDECREF(one);
    }
    failures_free(failures);
    return taken;
}

static void release(Client *self) {
    rd_kafka_queue_t *queue = self->queue;
    self->queue = NULL;
    self->is_released = true;
    /* A queue that has outlived its client cannot be touched, even to destroy it. */
    if (!queue || !self->handle->client) return;
    Py_BEGIN_ALLOW_THREADS
    rd.queue_destroy(queue);
    Py_END_ALLOW_THREADS
}

static PyObject *client_release(Client *self, PyObject *Py_UNUSED(arguments)) {
    release(self);
    Py_RETURN_NONE;
}

static PyObject *client_is_released(Client *self, PyObject *Py_UNUSED(arguments)) {
    return PyBool_FromLong(self->is_released);
}

static void client_drop(Client *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    release(self);
    handle_let_go(self->handle);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *bind(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *file;
    if (!PyArg_ParseTuple(arguments, "O&", PyUnicode_FSConverter, &file)) return NULL;
    const char *missing = library_bind(PyBytes_AsString(file));
    PyObject *result = missing ? PyErr_Format(PyExc_OSError, "%s is not loaded", missing) : Py_NewRef(Py_None);
    Py_DECREF(file);
    return result;
}

static PyObject *adopt(PyObject *Py_UNUSED(module), PyObject *owner) {
    Handle *handle = handle_take_newest();
    rd_kafka_t *client = handle ? handle->client : NULL;
    Client *self = NULL;
    if (!client || rd.opaque(client) != owner)
        PyErr_SetString(PyExc_OSError, "librdkafka did not announce this client");
    else
        self = (Client *)PyType_GenericAlloc((PyTypeObject *)client_type, 0);
    if (self)
        self->handle = handle;
    else
        handle_let_go(handle);
    return (PyObject *)self;
}

static PyMethodDef CLIENT_METHODS[] = {
    {"forward", (PyCFunction)client_forward, METH_VARARGS, NULL},
    {"consume", (PyCFunction)client_consume, METH_VARARGS, NULL},
    {"produce", (PyCFunction)client_produce, METH_VARARGS, NULL},
    {"take_undelivered", (PyCFunction)client_take_undelivered, METH_NOARGS, NULL},
    {"release", (PyCFunction)client_release, METH_NOARGS, NULL},
    {"is_released", (PyCFunction)client_is_released, METH_NOARGS, NULL},
    {0},
};
static PyType_Slot CLIENT_SLOTS[] = {{Py_tp_methods, CLIENT_METHODS}, {Py_tp_dealloc, client_drop}, {0}};
static PyType_Spec CLIENT = {"gatekeeper.kafka.compiled._native.Client", sizeof(Client), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, CLIENT_SLOTS};

static PyMethodDef METHODS[] = {{"bind", bind, METH_VARARGS, NULL}, {"adopt", adopt, METH_O, NULL}, {0}};
static struct PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "gatekeeper.kafka.compiled._native", .m_size = -1,
                                    .m_methods = METHODS};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = (client_type = PyType_FromSpec(&CLIENT)) ? PyModule_Create(&MODULE) : NULL;
    if (module && PyModule_AddObjectRef(module, "Client", client_type) < 0) Py_CLEAR(module);
    return module;
}
