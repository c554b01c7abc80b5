cdef enum:
    LOGIN_PORT = 1
    WEB_PORT = 2
    REFLECTOR_PORT = 4
    SHELL_PORT = 8
    TERSE_PORT = 16

cdef int port_class(int port) except? -1
cdef bint is_server_port(int port, int other_port, bint udp) except? -1
