cimport cython

from quickthorn.meter.records cimport CountsPtr, FlowPtr, IndexArray, WindowArray, WindowPtr
from quickthorn.meter.window_table cimport WindowTable


@cython.final
cdef class HostWindows:
    cdef readonly WindowTable table
    cdef IndexArray touched
    cdef WindowArray rows
    cdef object row_array, on_rows
    cdef Py_ssize_t touched_count, row_count
    cdef unsigned long long key
    cdef unsigned long long keys[8]
    cdef int found[8]
    cdef unsigned int sampler
    cdef public bint every_window

    cdef int add(self, FlowPtr flow, CountsPtr counts, unsigned int tick) except? -1
    cdef int release(self, FlowPtr flow) except? -1
    cdef int close_second(self, unsigned int tick, double time_s) except? -1
    cdef inline unsigned long long _source_key(self, unsigned long long hi, unsigned long long lo) noexcept
    cdef inline unsigned long long _target_key(self, unsigned long long hi, unsigned long long lo) noexcept
    cdef inline int _make_keys(self, FlowPtr flow) except? -1
    cdef int _find_windows(self, FlowPtr flow, unsigned int tick, int weight) except? -1
    cdef bint _lost_in_crowd(self) except? -1
    cdef int _credit_refusals(self, FlowPtr flow, float errors) except? -1
    cdef int _add_to(self, int index, FlowPtr flow, CountsPtr counts, int novel) except? -1
