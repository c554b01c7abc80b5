from quickthorn.meter.flow_stat_records cimport (
    BulksArray, FlagsArray, NotePtr, PausesArray, RowPtr, SpreadsArray, TotalsArray,
)


cdef class Sums:
    cdef TotalsArray totals
    cdef SpreadsArray sizes, gaps
    cdef FlagsArray flags
    cdef BulksArray bulks
    cdef PausesArray pauses

    cdef int clear(self, int index) except? -1
    cdef int add(self, int index, NotePtr note) except? -1
    cdef int read(self, int index, RowPtr row) except? -1
