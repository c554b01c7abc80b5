from cpython.object cimport PyObject

ctypedef void (*predict_function)(const void *rows, size_t count, void *scores) noexcept nogil

# The start of NumPy's PyArrayObject, which is part of its ABI in 1.x and 2.x alike.
cdef struct ArrayFields:
    PyObject head
    char *data
    int ndim
    Py_ssize_t *shape
    Py_ssize_t *strides
    PyObject *base
    PyObject *dtype
    int flags

ctypedef ArrayFields *ArrayPointer

cdef class Call:
    cdef predict_function _function
    cdef Py_ssize_t _columns, _outputs
    cdef object _owner
