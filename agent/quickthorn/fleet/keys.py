"""Ed25519 keys, and messages signed with them. MQTT does not say who published, so a signature must.

cryptography costs 8 MB of memory, and is imported only to sign or to check a signature by a trusted key.
"""

import base64
import re
from collections.abc import Collection
from typing import TYPE_CHECKING, NewType

import msgspec

from quickthorn.errors import InputError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

PREFIX = "ed25519:"
MAX_SIGNED_BYTES = 16_384

PublicKey = NewType("PublicKey", str)
"""`ed25519:` and the key in base64, as `quickthorn keygen` prints it."""


class Signed(msgspec.Struct, frozen=True):
    """A signed message as it travels. The signature covers the purpose and the very bytes of `body`."""

    key: str
    signature: bytes
    body: msgspec.Raw

    def trusted_key(self, trusted: Collection[PublicKey]) -> PublicKey:
        """The key that it claims to be signed by."""
        if self.key not in trusted:
            raise InputError("it is signed by a key that is not trusted here")
        return PublicKey(self.key)


def check_public_key(text: str) -> None:
    if not re.fullmatch(PREFIX + "[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=", text):
        # The text is not quoted, since it may be the private key.
        raise InputError(f"expected a public key: the line in the .pub file of `quickthorn keygen`, {PREFIX}...")


class SigningKey:
    def __init__(self, private: "Ed25519PrivateKey") -> None:
        self._private = private
        self.public = PublicKey(PREFIX + base64.b64encode(private.public_key().public_bytes_raw()).decode())

    @classmethod
    def generate(cls) -> "SigningKey":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return cls(Ed25519PrivateKey.generate())

    @classmethod
    def from_pem(cls, pem: bytes) -> "SigningKey":
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            private = load_pem_private_key(pem, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise InputError(
                "not an unencrypted Ed25519 private key: give the file of `quickthorn keygen`, not its .pub"
            )
        return cls(private)

    def to_pem(self) -> bytes:
        from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

        return self._private.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())

    def sign(self, purpose: str, message: object) -> bytes:
        """The message as JSON, in an envelope that `verify` opens only for the same purpose."""
        body = msgspec.json.encode(message)
        return msgspec.json.encode(Signed(self.public, self._private.sign(_covered(purpose, body)), msgspec.Raw(body)))


def read_envelope(payload: bytes) -> Signed:
    """Checks nothing but the form."""
    try:
        if len(payload) <= MAX_SIGNED_BYTES:
            return msgspec.json.decode(payload, type=Signed)
    except (ValueError, RecursionError):
        pass
    raise InputError("it is not signed")


def verify(purpose: str, payload: bytes, trusted: Collection[PublicKey]) -> tuple[PublicKey, bytes]:
    """The signer and the JSON that it signed, or an InputError that says what is wrong. Replays are not noticed."""
    envelope = read_envelope(payload)
    key, body = envelope.trusted_key(trusted), bytes(envelope.body)

    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    public = Ed25519PublicKey.from_public_bytes(base64.b64decode(key.removeprefix(PREFIX)))
    try:
        public.verify(envelope.signature, _covered(purpose, body))
    except InvalidSignature:
        raise InputError("its signature does not match, so it was altered") from None
    return key, body


def _covered(purpose: str, body: bytes) -> bytes:
    return f"quickthorn {purpose}\0".encode() + body
