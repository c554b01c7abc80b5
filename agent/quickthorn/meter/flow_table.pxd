cimport cython

from quickthorn.meter.records cimport QUEUES, ConstPacketPtr, FlowArray, FlowPtr, IndexArray, PacketPtr


@cython.final
cdef class FlowTable:
    cdef FlowArray flows
    cdef IndexArray buckets
    cdef unsigned long long key, secret
    cdef int oldest[QUEUES]
    cdef int newest[QUEUES]
    cdef int lengths[QUEUES]
    cdef int free, never_used
    cdef readonly int capacity, used
    cdef unsigned int last_hash
    cdef bint forward

    cdef unsigned int hash_of(self, ConstPacketPtr packet) noexcept
    cdef int fetch_early(self, unsigned int far_hash, unsigned int near_hash) except? -1
    cdef int find(self, PacketPtr packet, unsigned int flow_hash) except? -2
    cdef int add(self, PacketPtr packet) except? -2
    cdef int remove(self, int slot) except? -1
    cdef int requeue(self, int slot, int queue) except? -1
    cdef int expired(self, unsigned int tick) except? -2
    cdef int victim_for_new(self) except? -2
    cdef int victim_for_open(self) except? -2
    cdef inline int _enqueue(self, int slot, int queue) except? -1
    cdef inline int _dequeue(self, int slot) except? -1
