cimport cython

from quickthorn.meter.records cimport BytePtr, ByteView, PacketArray, PacketPtr


cdef enum:
    UNLIKELY = 0x7EADBEEF  # a result that makes the caller look for an exception


@cython.final
cdef class Decoder:
    cdef ByteView data
    cdef PacketArray packets
    cdef object array
    cdef Py_ssize_t filled, end, wire_end
    cdef readonly long long frames, ip_packets, malformed

    cdef bint full(self) noexcept
    cdef int frame(self, Py_ssize_t start, Py_ssize_t length, Py_ssize_t wire_length, int link_type, long long time_ns,
                   int link) except? -1
    cdef inline BytePtr bytes_at(self, Py_ssize_t at, Py_ssize_t count) except NULL
    cdef inline int u16(self, Py_ssize_t at) except? -1
    cdef inline long long u32(self, Py_ssize_t at) except? UNLIKELY
    cdef inline unsigned long long u64(self, Py_ssize_t at) except? UNLIKELY
    cdef inline long long mac(self, Py_ssize_t at) except? UNLIKELY
    cdef inline int _link(self, Py_ssize_t at, int link_type, PacketPtr packet) except? -1
    cdef int _cooked(self, Py_ssize_t at, int link_type, PacketPtr packet) except? -1
    cdef inline int _network(self, Py_ssize_t at, int ether_type, PacketPtr packet) except? -1
    cdef int _wrapped(self, Py_ssize_t at, int ether_type, PacketPtr packet) except? -1
    cdef int _ppp(self, Py_ssize_t at, PacketPtr packet) except? -1
    cdef int _ip(self, Py_ssize_t at, PacketPtr packet) except? -1
    cdef int _ipv4(self, Py_ssize_t at, PacketPtr packet) except? -1
    cdef int _ipv6(self, Py_ssize_t at, PacketPtr packet) except? -1
    cdef int _arp(self, Py_ssize_t at, PacketPtr packet) except? -1
    cdef inline int _transport(self, Py_ssize_t at, Py_ssize_t length, PacketPtr packet) except? -1
