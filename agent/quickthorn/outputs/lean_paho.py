"""paho's client, without the modules that it imports for proxies and SRV records, which Quickthorn does not use.

They cost over 1 MB of memory, and more where dnspython happens to be installed.
"""

import sys
from types import ModuleType

# None makes an import fail, which paho allows for. Without `socks` it never touches `urllib.request`.
_STAND_INS = {"socks": None, "dns": None, "urllib.request": ModuleType("urllib.request")}
_withheld = {name: stand_in for name, stand_in in _STAND_INS.items() if name not in sys.modules}

sys.modules.update(_withheld)  # type: ignore[arg-type]
try:
    from paho.mqtt.client import Client, MQTTMessage, topic_matches_sub
finally:
    for _name in _withheld:
        del sys.modules[_name]

__all__ = ["Client", "MQTTMessage", "topic_matches_sub"]
