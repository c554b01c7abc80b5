cimport cython

from quickthorn.meter.records cimport SightingArray, SightingPtr, WindowArray, WindowPtr


@cython.final
cdef class WindowTable:
    cdef WindowArray windows
    cdef SightingArray sightings
    cdef int per_scope, buckets
    cdef int[::1] used, hands
    cdef bint novel
    cdef readonly long long evicted

    cdef int find(self, int scope, unsigned long long key) except? -2
    cdef int sight(self, int scope, unsigned long long key, unsigned int tick, int weight, bint admit) except? -2
    cdef int window_of(self, int sighting) except? -2
    cdef inline Py_ssize_t _bucket(self, int scope, unsigned long long key) noexcept
    cdef int _replaceable(self, Py_ssize_t bucket, unsigned int tick) except? -2
    cdef int _allocate(self, int scope, int sighting, unsigned int tick) except? -2
