from quickthorn.meter.records cimport CountsPtr, FlowPtr, WindowPtr

cdef unsigned int service_of(FlowPtr flow) noexcept
cdef int take_in(WindowPtr window, FlowPtr flow, CountsPtr counts, int novel) except? -1
cdef int fold(WindowPtr window, unsigned int tick, double time_s) except? -1
cdef bint worth_scoring(WindowPtr window) except? -1
cdef int describe(WindowPtr window) except? -1
cdef int begin_second(WindowPtr window) except? -1
