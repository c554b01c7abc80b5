from libc.stdint cimport int32_t, uint8_t, uint64_t

ctypedef const uint8_t[::1] Datagram
ctypedef const int32_t[:, ::1] Layout
ctypedef uint64_t[:, ::1] ValueRows
