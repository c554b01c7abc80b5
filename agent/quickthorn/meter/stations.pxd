cimport cython

from quickthorn.meter.records cimport PacketPtr, StationArray, StationPtr


@cython.final
cdef class Stations:
    cdef StationArray stations
    cdef unsigned long long key
    cdef unsigned int tick

    cdef int see(self, PacketPtr packet, unsigned int tick) except? -1
    cdef inline StationPtr _station(self, unsigned long long mac) except NULL
    cdef inline int _carries(self, unsigned long long mac, unsigned long long hi, unsigned long long lo) except? -1
