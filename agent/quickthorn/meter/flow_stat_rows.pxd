from quickthorn.meter.flow_stat_records cimport BulksPtr, FlagsPtr, PausesPtr, RowPtr, SpreadsPtr, TotalsPtr

cdef int read_totals(TotalsPtr totals, RowPtr row) except? -1
cdef int read_sizes(SpreadsPtr sizes, RowPtr row) except? -1
cdef int read_gaps(SpreadsPtr gaps, TotalsPtr totals, RowPtr row) except? -1
cdef int read_flags(FlagsPtr flags, RowPtr row) except? -1
cdef int read_bulks(BulksPtr bulks, RowPtr row) except? -1
cdef int read_pauses(PausesPtr pauses, RowPtr row) except? -1
