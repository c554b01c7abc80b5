# cython: boundscheck=True, initializedcheck=False
"""What a port number suggests. Models see only these few classes, so they cannot learn a lab's ports."""

import cython
import numpy as np
from cython.cimports.quickthorn.meter.records import ByteView
from cython.cimports.quickthorn.meter.services import LOGIN_PORT, REFLECTOR_PORT, SHELL_PORT, TERSE_PORT, WEB_PORT

# fmt: off
SHELL_PORTS = [21, 22, 23, 513, 2222, 2323, 3389, 5555, 5900, 5901, 5985, 8291]  # a person logs in, and stays
LOGIN_PORTS = [  # programs log in, some of them often
    *SHELL_PORTS, 25, 110, 139, 143, 389, 445, 554, 587, 1433, 1521, 1883, 3306, 5432, 6379, 8554, 27017,
]
WEB_PORTS = [80, 81, 443, 8000, 8008, 8080, 8081, 8123, 8443, 8888]
REFLECTOR_PORTS = [  # UDP services that answer a small request with much more
    17, 19, 53, 69, 111, 123, 137, 161, 177, 389, 500, 520, 623, 1194, 1434, 1900, 3283, 3389, 3478, 3702, 4500, 5060,
    5093, 5351, 5353, 5683, 10001, 10074, 11211, 27015, 32414, 33848, 37810, 47808,
]
TERSE_PORTS = [17, 19, 111, 123, 177, 389, 1434, 3283, 10074, 11211, 33848]  # those that normally say very little
# fmt: on
FIRST_UNPRIVILEGED = cython.declare(cython.int, 1024)
FIRST_EPHEMERAL = cython.declare(cython.int, 32768)

_classes = np.zeros(1 << 16, np.uint8)
_classes[LOGIN_PORTS] |= LOGIN_PORT
_classes[SHELL_PORTS] |= SHELL_PORT
_classes[WEB_PORTS] |= WEB_PORT
_classes[REFLECTOR_PORTS] |= REFLECTOR_PORT
_classes[TERSE_PORTS] |= TERSE_PORT
CLASSES = cython.declare(ByteView, _classes)


def port_class(port: cython.int) -> cython.int:
    classes: cython.int = CLASSES[port]
    return classes


def is_server_port(port: cython.int, other_port: cython.int, udp: cython.bint) -> cython.bint:
    """Whether, of a flow's two ports, this one looks like the server's."""
    if udp and port_class(port) & REFLECTOR_PORT and not port_class(other_port) & REFLECTOR_PORT:
        return True
    if other_port < FIRST_UNPRIVILEGED or port_class(other_port):
        return False
    return 0 < port < FIRST_UNPRIVILEGED or port_class(port) != 0 or 0 < port < FIRST_EPHEMERAL <= other_port
