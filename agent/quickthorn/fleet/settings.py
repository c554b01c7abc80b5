"""The `updates` section of the config."""

from quickthorn.config.values import Section
from quickthorn.errors import InputError
from quickthorn.fleet.keys import PublicKey, check_public_key


class UpdatesConfig(Section, frozen=True):
    trusted_keys: tuple[PublicKey, ...]

    def __post_init__(self) -> None:
        if not self.trusted_keys:
            raise InputError("trusted_keys needs a public key from `quickthorn keygen`")
        for key in self.trusted_keys:
            check_public_key(key)
