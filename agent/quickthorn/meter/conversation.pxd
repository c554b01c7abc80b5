from quickthorn.meter.records cimport CountsPtr, FlowPtr, PacketPtr

cdef int begin(FlowPtr flow, PacketPtr packet, CountsPtr counts) except? -1
cdef int follow(FlowPtr flow, PacketPtr packet, bint forward, CountsPtr counts) except? -1
