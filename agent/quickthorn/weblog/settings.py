"""The `access_log` section of the config."""

from quickthorn.config.values import Section
from quickthorn.site import Network


class AccessLogConfig(Section, frozen=True):
    trusted_proxies: tuple[Network, ...] | None = None
    """An empty list says that there is none. Until the owner has said, any client may be a proxy."""
