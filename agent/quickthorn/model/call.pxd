ctypedef void (*predict_function)(const void *rows, size_t count, void *scores) noexcept nogil

cdef class Call:
    cdef predict_function _function
    cdef Py_ssize_t _columns, _outputs
    cdef object _owner
