from quickthorn.meter.services import is_server_port as is_server_port
from quickthorn.meter.services import port_class as port_class

LOGIN_PORT: int
REFLECTOR_PORT: int
SHELL_PORT: int
TERSE_PORT: int
WEB_PORT: int
