"""SHA-256 without OpenSSL. Importing hashlib loads that library, which costs a gateway 3.7 MB of memory."""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hashlib import sha256
else:
    try:
        sha256 = __import__("_sha2" if sys.version_info >= (3, 12) else "_sha256").sha256
    except ImportError:  # Some distributions build Python without its own hashes.
        from hashlib import sha256

__all__ = ["sha256"]
