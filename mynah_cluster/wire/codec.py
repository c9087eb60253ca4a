"""Encode and decode messages. One that does not match its declared types is rejected."""

import msgspec

from mynah_cluster.wire.messages import PROTOCOL, Message


class WireError(Exception):
    """A frame is not a valid message."""


class OtherProtocolError(WireError):
    """A message has another protocol version."""


class _Versioned(msgspec.Struct):
    """The one field that every version of the protocol has."""

    protocol: int


encode = msgspec.msgpack.Encoder().encode
_decode_version = msgspec.msgpack.Decoder(_Versioned).decode
_decode_message = msgspec.msgpack.Decoder(Message).decode


def decode(frame: bytes) -> Message:
    try:
        if (protocol := _decode_version(frame).protocol) != PROTOCOL:
            raise OtherProtocolError(f"it speaks protocol {protocol}, and we speak {PROTOCOL}")
        message: Message = _decode_message(frame)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WireError(str(error)) from None
    return message
