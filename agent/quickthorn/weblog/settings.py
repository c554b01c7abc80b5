"""The `access_log` section of the config."""

from quickthorn.config.values import Section
from quickthorn.site import Network


class AccessLogConfig(Section, frozen=True):
    trusted_proxies: tuple[Network, ...] = ()
