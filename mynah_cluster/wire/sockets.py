"""The two kinds of socket, and the only place where socket options are set. No send blocks."""

import logging
from collections.abc import Iterator

import zmq

from mynah_cluster.wire import codec
from mynah_cluster.wire.messages import Hello, Join, Message, Ping, Stranger

PING_SECONDS = 0.25
# Credit bounds what is in flight far below this, so a full queue means a peer that is broken.
_HIGH_WATER_MARK = 100_000
_LARGEST_FRAME = 64 << 20
_MOST_IN_ONE_DRAIN = 1_000  # so that a flood cannot keep a loop from its other work

log = logging.getLogger(__name__)


class _Socket:
    def __init__(self, kind: int) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set_hwm(_HIGH_WATER_MARK)

    def wait(self, seconds: float) -> bool:
        """Block until a message is waiting, or for `seconds`."""
        return bool(self._socket.poll(int(seconds * 1000)))

    def close(self) -> None:
        self._socket.close()

    def _send(self, *route: bytes, message: Message) -> bool:
        try:
            self._socket.send_multipart([*route, codec.encode(message)], zmq.NOBLOCK)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise
            return False
        return True

    def _drain(self) -> Iterator[tuple[bytes, Message]]:
        for _ in range(_MOST_IN_ONE_DRAIN):
            try:
                frames = self._socket.recv_multipart(zmq.NOBLOCK)
                yield frames[0], codec.decode(frames[-1])
            except zmq.Again:
                return
            except codec.WireError as error:
                log.warning("dropped a message: %s", error)


class Switchboard(_Socket):
    """The router's end."""

    def __init__(self, address: str) -> None:
        super().__init__(zmq.ROUTER)
        self._socket.router_mandatory = 1  # or it would drop messages in silence
        self._socket.maxmsgsize = _LARGEST_FRAME  # a connecting socket would not survive this
        self._socket.bind(address)

    def send(self, peer: bytes, message: Message) -> bool:
        """False if the peer is gone, or has stopped reading."""
        return self._send(peer, message=message)

    def receive(self) -> Iterator[tuple[bytes, Message]]:
        return self._drain()


class Link(_Socket):
    """A worker's or front door's end. It introduces itself again to a router that restarted."""

    def __init__(self, address: str, introduction: Hello | Join) -> None:
        super().__init__(zmq.DEALER)
        self._socket.immediate = 1  # or it would queue for an absent router, and replay later
        self._socket.connect(address)
        self._introduction = introduction
        self._introduced = False
        self._broke = False
        self._socket.poll(int(PING_SECONDS * 1000), zmq.POLLOUT)
        self.keep_alive()

    def fileno(self) -> int:
        """Edge-triggered: drain with `receive` when it is readable, and after every send."""
        return int(self._socket.fd)

    def keep_alive(self) -> None:
        """Call this every PING_SECONDS."""
        if self._introduced:
            self.send(Ping())
        else:
            self._introduced = self._send(message=self._introduction)

    def send(self, message: Message) -> bool:
        if self._introduced and not self._send(message=message):
            self._introduced, self._broke = False, True
        return self._introduced

    def receive(self) -> Iterator[Message]:
        """The waiting messages. A Stranger stands for any break after which streams are gone."""
        if self._broke:
            self._broke = False
            yield Stranger()
        for _, message in self._drain():
            yield message
            if isinstance(message, Stranger):
                self._introduced = self._send(message=self._introduction)
