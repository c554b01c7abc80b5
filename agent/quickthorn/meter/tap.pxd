from quickthorn.meter.records cimport FlowPtr, PacketPtr


cdef class Tap:
    cdef Tap next

    cdef int packet(self, int slot, FlowPtr flow, PacketPtr packet, bint forward) except? -1
    cdef int export(self, int slot, FlowPtr flow) except? -1
