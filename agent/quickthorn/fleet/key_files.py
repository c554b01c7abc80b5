"""A key pair on disk: the private key as PKCS #8 PEM, and the public one as a line of text beside it."""

import os
from pathlib import Path

from quickthorn.errors import InputError
from quickthorn.fleet.keys import SigningKey

MAX_KEY_BYTES = 16_384


def public_path(path: Path) -> Path:
    return Path(f"{path}.pub")


def create_key(path: Path) -> SigningKey:
    """Only the owner may read the private key. No file is ever replaced."""
    for taken in filter(os.path.lexists, (path, public_path(path))):
        raise InputError(f"{taken} exists, and a key that is replaced is lost: name a new file")
    key = SigningKey.generate()
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(key.to_pem())
    public_path(path).write_text(f"{key.public}\n", encoding="ascii")
    return key


def read_key(path: Path) -> SigningKey:
    try:
        with path.open("rb") as file:
            return SigningKey.from_pem(file.read(MAX_KEY_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the key {path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path} is {error}") from None
