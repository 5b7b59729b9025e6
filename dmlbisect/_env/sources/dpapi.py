"""Decrypt the passwords that NuGet has encrypted for this Windows user."""

import base64
import ctypes
import sys

_ENTROPY = b"NuGet"


class Blob(ctypes.Structure):
    _fields_ = (("size", ctypes.c_uint32), ("data", ctypes.c_void_p))

    @classmethod
    def of(cls, content: bytes) -> "Blob":
        """Point to `content`, which has to outlive the blob."""
        return cls(len(content), ctypes.cast(ctypes.c_char_p(content), ctypes.c_void_p))


def decrypt(text: str) -> str | None:
    """Return the password, or None if another user encrypted it or this is not Windows."""
    try:
        secret = base64.b64decode(text)
    except ValueError:
        return None
    if sys.platform != "win32" or not secret:
        return None
    given, entropy, plain = map(ctypes.byref, (Blob.of(secret), Blob.of(_ENTROPY), found := Blob()))
    if not ctypes.WinDLL("crypt32").CryptUnprotectData(given, None, entropy, None, None, 1, plain):
        return None
    return ctypes.string_at(found.data, found.size).decode(errors="replace")
