"""The router's socket and its peers' socket, with all their options. No send blocks."""

import errno
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import zmq
from msgspec.structs import replace
from zmq.auth.thread import ThreadAuthenticator
from zmq.utils.monitor import recv_monitor_message

from mynah_cluster.errors import ConfigError, MynahError
from mynah_cluster.wire import codec
from mynah_cluster.wire.keys import AllowList, BindAddress, Endpoint
from mynah_cluster.wire.messages import Hello, Join, Message, Ping, Refused, Report, Stranger

PING_SECONDS = 0.25
# Credit bounds what is in flight to under ten messages for each of a worker's 8,192 slots, and one
# report has all of a step's audio. So a full queue means a peer that is broken.
_HIGH_WATER_MARK = 100_000
_LARGEST_FRAME = 64 << 20
_LARGEST_REPORT = _LARGEST_FRAME // 2  # a frame of 80 ms for each of 8,192 rows just fits
_MAX_MESSAGES_PER_DRAIN = 1_000  # so that a flood cannot keep a loop from its other work
_DEAD_HOST_MS = 5_000
_WARNING_INTERVAL_SECONDS = 10
_PINGS_BEFORE_REREGISTERING = 4
_PINGS_BEFORE_RECONNECTING = 20
_NO_WAIT, _HAS_MORE = int(zmq.NOBLOCK), int(zmq.RCVMORE)  # pyzmq's enums are slow

log = logging.getLogger(__name__)


class _Socket:
    """A ZeroMQ socket that sends and receives messages."""

    def __init__(self, kind: int) -> None:
        self._socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        self._socket.set(zmq.LINGER, 0)
        self._socket.set_hwm(_HIGH_WATER_MARK)
        self._next_warning = 0.0
        self._most_drained = _MAX_MESSAGES_PER_DRAIN

    def wait(self, seconds: float) -> bool:
        """Block until a message is waiting, or for `seconds`."""
        return bool(self._socket.poll(int(seconds * 1000)))

    def close(self) -> None:
        self._socket.close()

    def _prepare_for_tcp(self, address: str) -> None:
        """Turn on ZeroMQ's heartbeats, since a dead host or a cut cable closes no connection."""
        self._socket.ipv6 = int("[" in address)
        self._socket.heartbeat_ivl = _DEAD_HOST_MS // 5
        self._socket.heartbeat_timeout = _DEAD_HOST_MS
        self._socket.connect_timeout = self._socket.handshake_ivl = _DEAD_HOST_MS // 2

    def _send(self, *route: bytes, message: Message) -> bool:
        frame = codec.encode(message)
        if len(frame) > _LARGEST_REPORT and isinstance(message, Report) and message.chunks[1:]:
            # The router would drop the connection. The Ends go last, after their chunks.
            chunks, half = message.chunks, len(message.chunks) // 2
            halves = Report(chunks[:half]), replace(message, chunks=chunks[half:])
            return all(self._send(*route, message=each) for each in halves)
        try:
            # pyzmq still copies a small frame, but a GPU's report has megabytes.
            self._socket.send_multipart([*route, frame], _NO_WAIT, copy=False)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise
            return False
        return True

    def _drain(self) -> Iterator[tuple[bytes, Message | codec.OtherProtocolError]]:
        for _ in range(self._most_drained):
            try:
                frames = [self._socket.recv(_NO_WAIT)]
                while self._socket.get(_HAS_MORE):
                    frames.append(self._socket.recv(_NO_WAIT))
                yield frames[0], codec.decode(frames[-1])
            except zmq.Again:
                return
            except codec.OtherProtocolError as error:
                yield frames[0], error
            except codec.WireError as error:
                self._warn(f"dropped a message: {str(error)[:200]!r}")

    def _warn(self, message: str) -> None:
        if (now := time.monotonic()) >= self._next_warning:
            self._next_warning = now + _WARNING_INTERVAL_SECONDS
            log.warning("%s", message)


class RouterSocket(_Socket):
    """The socket on which the router listens for workers and front doors."""

    def __init__(self, bind: BindAddress) -> None:
        super().__init__(zmq.ROUTER)
        self._socket.router_mandatory = 1  # or it would drop messages in silence
        self._socket.maxmsgsize = _LARGEST_FRAME  # a connecting socket would not survive this
        # Each bind takes the options as they stand, so ipc goes before the keys are set.
        ipc = [address for address in bind.addresses if address.startswith("ipc://")]
        self._folder_owners: dict[Path, int] = {}  # by the socket's path
        for address in ipc:
            self._bind_ipc(address)
        if bind.secret_key and bind.allowed:
            # Without an authenticator, CURVE accepts any key.
            self._authenticator = ThreadAuthenticator(zmq.Context.instance())
            self._authenticator.start()
            self._authenticator.configure_curve_callback("*", AllowList(Path(bind.allowed)))
            self._socket.curve_secretkey = bind.secret_key.encode()
            self._socket.curve_server = True
        for address in bind.addresses:
            if address not in ipc:
                self._prepare_for_tcp(address)
                self._bind(address.replace("//localhost:", "//127.0.0.1:"))

    def send(self, peer: bytes, message: Message) -> bool:
        """Send a message. Returns False if the peer is gone, or has stopped reading."""
        return self._send(peer, message=message)

    def receive(self) -> Iterator[tuple[bytes, Message]]:
        for peer, message in self._drain():
            if isinstance(message, codec.OtherProtocolError):
                self._warn(f"refused a peer: {message}")
                self.send(peer, Refused(str(message)))  # which shows it our protocol's number
            else:
                yield peer, message

    def restore_files(self) -> None:
        """Listen again where a socket's file has been deleted. Connected peers are not affected."""
        for path in self._folder_owners:
            if not os.path.lexists(path):
                # The options for TCP have served their binds, and must not apply to this one.
                self._socket.curve_server, self._socket.heartbeat_ivl = False, 0
                try:
                    self._bind_ipc(f"ipc://{path}")
                    log.warning("the socket %s was deleted, and has been made again", path)
                except MynahError as error:
                    self._warn(f"no process can join, since the socket was deleted: {error}")

    def _bind_ipc(self, address: str) -> None:
        path = Path(address.removeprefix("ipc://"))
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            owner = path.parent.stat().st_uid
        except OSError as error:
            raise MynahError(f"cannot make {path.parent}: {error.strerror}") from None
        if owner not in (self._folder_owners.get(path, owner), os.geteuid(), 0):
            raise MynahError(f"{path.parent} now belongs to another user")
        self._bind(address)
        if os.path.lexists(path):  # an abstract address, such as ipc://@name, has no file
            self._folder_owners.setdefault(path, owner)

    def _bind(self, address: str) -> None:
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            # An address may only be late to come up, so that is worth another start.
            kind = MynahError if error.errno == errno.EADDRNOTAVAIL else ConfigError
            raise kind(f"cannot listen on {address}: {error.strerror}") from None


class Link(_Socket):
    """A worker's or front door's connection to the router. It registers again after a break."""

    def __init__(self, endpoint: Endpoint, introduction: Hello | Join) -> None:
        super().__init__(zmq.DEALER)
        self._address = endpoint.address
        self._socket.immediate = 1  # or it would queue for an absent router, and replay later
        self._monitor = None
        if endpoint.address.startswith("tcp://"):
            self._prepare_for_tcp(endpoint.address)
            self._monitor = self._socket.get_monitor_socket(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
            if endpoint.secret_key and endpoint.router_key:
                self._socket.curve_secretkey = endpoint.secret_key.encode()
                self._socket.curve_publickey = zmq.curve_public(endpoint.secret_key.encode())
                self._socket.curve_serverkey = endpoint.router_key.encode()
        self._socket.connect(endpoint.address)
        self._registration = introduction
        if isinstance(introduction, Hello):  # a step may earn a Credit and a Speak for each slot
            self._most_drained = max(self._most_drained, 2 * introduction.slots)
        self._is_registered = False
        self._pings_unanswered = 0  # since registering, or else since the link broke
        self._is_acknowledged = False
        self._local_events: list[Message] = []
        self._socket.poll(int(PING_SECONDS * 1000), zmq.POLLOUT)
        self.keep_alive()

    def fileno(self) -> int:
        """Return an edge-triggered descriptor: call `receive` when readable, and after a send."""
        return int(self._socket.fd)

    def close(self) -> None:
        if self._monitor:
            self._socket.disable_monitor()
            self._monitor.close(0)
        super().close()

    def keep_alive(self, ping: Ping | None = None) -> None:
        """Ping the router, or try to register with it. Call this every PING_SECONDS."""
        self._pings_unanswered += 1
        if self._is_registered:
            self.send(ping or Ping())
        elif not self._register() and self._pings_unanswered % _PINGS_BEFORE_RECONNECTING == 0:
            self._reconnect()
        while self._monitor and self._monitor.poll(0):
            recv_monitor_message(self._monitor)
            why = "our key is not in its --allow folder"
            self._local_events.append(Refused(f"the router at {self._address} refused us: {why}"))

    def register_as(self, introduction: Hello) -> None:
        """Change what the next registration says. The present one stays."""
        self._registration = introduction

    def send(self, message: Message) -> bool:
        if self._is_registered and not self._send(message=message):
            self._is_registered, self._pings_unanswered = False, 0
            self._local_events.append(Stranger())
        return self._is_registered

    def receive(self) -> Iterator[Message]:
        """Yield the waiting messages. Any break that loses the streams shows as a `Stranger`."""
        while self._local_events:
            yield self._local_events.pop(0)
        for _, message in self._drain():
            if isinstance(message, codec.OtherProtocolError | Refused):
                why = message.why if isinstance(message, Refused) else message
                yield Refused(f"the router at {self._address} refused us: {why}")
            elif not isinstance(message, Stranger):
                self._is_acknowledged = True
                yield message
            # Before the router's first reply, a Stranger answers what we sent before registering.
            elif self._is_acknowledged or self._pings_unanswered >= _PINGS_BEFORE_REREGISTERING:
                self._register()
                yield message

    def _register(self) -> bool:
        self._is_registered, self._is_acknowledged = self._send(message=self._registration), False
        if self._is_registered:
            self._pings_unanswered = 0
        return self._is_registered

    def _reconnect(self) -> None:
        """Connect again. ZeroMQ retries a refused connection, but not a failed handshake."""
        hint = ", or --key and --router-key do not suit it" if self._monitor else ""
        self._warn(f"the router at {self._address} does not answer: it is down{hint}")
        with suppress(zmq.ZMQError):
            self._socket.disconnect(self._address)
        self._socket.connect(self._address)
