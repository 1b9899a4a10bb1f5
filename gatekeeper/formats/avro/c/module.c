/* The decoder's two functions for Python, which _native.pyi describes. */
#define PY_SSIZE_T_CLEAN
#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdlib.h>
#include <string.h>

#include "decoder.h"

/* Whoever takes the contents of a capsule clears `release`. */
static void drop_schema(PyObject *capsule) {
    struct ArrowSchema *schema = PyCapsule_GetPointer(capsule, "arrow_schema");
    if (schema->release) schema->release(schema);
    free(schema);
}

static void drop_array(PyObject *capsule) {
    struct ArrowArray *array = PyCapsule_GetPointer(capsule, "arrow_array");
    if (array->release) array->release(array);
    free(array);
}

static PyObject *empty_capsule(size_t size, const char *name, PyCapsule_Destructor drop) {
    void *contents = calloc(1, size);
    PyObject *capsule = contents ? PyCapsule_New(contents, name, drop) : PyErr_NoMemory();
    if (!capsule) free(contents);
    return capsule;
}

static PyObject *capsules_of(Lane *lane) {
    PyObject *schema = empty_capsule(sizeof(struct ArrowSchema), "arrow_schema", drop_schema);
    PyObject *array = schema ? empty_capsule(sizeof(struct ArrowArray), "arrow_array", drop_array) : NULL;
    PyObject *pair = NULL;
    if (array) {
        bool exported =
            lane_export(lane, PyCapsule_GetPointer(schema, "arrow_schema"), PyCapsule_GetPointer(array, "arrow_array"));
        pair = exported ? PyTuple_Pack(2, schema, array) : PyErr_NoMemory();
    }
    Py_XDECREF(schema);
    Py_XDECREF(array);
    return pair;
}

static PyObject *lanes_of(Batch *batch) {
    PyObject *lanes = PyList_New(batch->table->header->lane_count);
    for (Py_ssize_t n = 0; lanes && n < batch->table->header->lane_count; n++) {
        PyObject *pair = capsules_of(&batch->lanes[n]);
        if (!pair || PyList_SetItem(lanes, n, pair) < 0) Py_CLEAR(lanes);
    }
    return lanes;
}

/* Call close_both even when this fails. */
static bool open_both(Table *table, Batch *batch, const char *packed, Py_ssize_t size, Py_ssize_t records) {
    *batch = (Batch){0};
    Outcome loaded = table_load(table, packed, (size_t)size);
    if (loaded == FINE && batch_open(batch, table, (size_t)records)) return true;
    if (loaded == MALFORMED)
        PyErr_SetString(PyExc_ValueError, "the table does not fit the compiled decoder; install the package again");
    else
        PyErr_NoMemory();
    return false;
}

static void close_both(Table *table, Batch *batch) {
    batch_close(batch);
    table_free(table);
}

static int64_t number_at(const char *numbers, Py_ssize_t n) {
    int64_t number;
    memcpy(&number, numbers + n * (Py_ssize_t)sizeof number, sizeof number);
    return number;
}

/* The pointers outlive the GIL, because bytes cannot change. */
static PyObject *decode(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *packed, *data, *starts, *sizes;
    Py_ssize_t packed_size, data_size, starts_size, sizes_size;
    PyObject *outcomes = NULL, *lanes = NULL, *result = NULL;
    if (!PyArg_ParseTuple(arguments, "y#y#y#y#", &packed, &packed_size, &data, &data_size, &starts, &starts_size, &sizes,
                          &sizes_size))
        return NULL;
    Py_ssize_t count = starts_size / (Py_ssize_t)sizeof(int64_t);
    bool inside = sizes_size == starts_size;
    for (Py_ssize_t n = 0; inside && n < count; n++) {
        int64_t start = number_at(starts, n), size = number_at(sizes, n);
        inside = start >= 0 && size >= 0 && size <= data_size - start;
    }
    if (!inside) return PyErr_Format(PyExc_ValueError, "a body lies outside of the data");
    Table table;
    Batch batch;
    if (open_both(&table, &batch, packed, packed_size, count) && (outcomes = PyBytes_FromStringAndSize(NULL, count))) {
        char *found = PyBytes_AsString(outcomes);
        Outcome last = FINE;
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t n = 0; n < count && last != NO_MEMORY; n++) {
            last = batch_read(&batch, (const uint8_t *)data + number_at(starts, n), (size_t)number_at(sizes, n), NULL);
            found[n] = (char)last;
        }
        Py_END_ALLOW_THREADS
        lanes = last == NO_MEMORY ? PyErr_NoMemory() : lanes_of(&batch);
        if (lanes) result = PyTuple_Pack(2, outcomes, lanes);
    }
    Py_XDECREF(outcomes);
    Py_XDECREF(lanes);
    close_both(&table, &batch);
    return result;
}

static PyObject *split(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *packed, *data;
    Py_ssize_t packed_size, size, count;
    if (!PyArg_ParseTuple(arguments, "y#y#n", &packed, &packed_size, &data, &size, &count)) return NULL;
    Table table;
    Batch batch;
    PyObject *bodies = open_both(&table, &batch, packed, packed_size, 0) ? PyList_New(0) : NULL;
    for (Py_ssize_t n = 0; bodies && n < count; n++) {
        size_t used;
        Outcome outcome = batch_read(&batch, (const uint8_t *)data, (size_t)size, &used);
        if (outcome >= MALFORMED && outcome != NO_MEMORY) break;
        PyObject *body = outcome == NO_MEMORY ? PyErr_NoMemory() : PyBytes_FromStringAndSize(data, (Py_ssize_t)used);
        if (!body || PyList_Append(bodies, body) < 0) Py_CLEAR(bodies);
        Py_XDECREF(body);
        data += used;
        size -= (Py_ssize_t)used;
    }
    close_both(&table, &batch);
    return bodies;
}

static PyMethodDef METHODS[] = {
    {"decode", decode, METH_VARARGS, "The outcome of each body, and the lanes of those that are fine."},
    {"split", split, METH_VARARGS, "The bodies of a block, up to the first whose end cannot be found."},
    {0},
};

static struct PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "gatekeeper.formats.avro._native", .m_methods = METHODS};

PyMODINIT_FUNC PyInit__native(void) { return PyModuleDef_Init(&MODULE); }
