"""A TLS proxy on loopback, for a client that insists on wss."""

import asyncio
import ssl
import subprocess
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit


def certificate(folder):
    """Write a throwaway key and its certificate for 127.0.0.1, in one file."""
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    pem = folder / "proxy.pem"
    command = ["openssl", *request.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    return pem


@asynccontextmanager
async def proxy(cluster, pem):
    """Yield the https URL at which the cluster is reached."""
    target, context = urlsplit(cluster.url), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    async def relay(reader, writer):
        from_server, to_server = await asyncio.open_connection(target.hostname, target.port)
        await asyncio.gather(_copy(reader, to_server), _copy(from_server, writer))

    async with await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context) as server:
        yield f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def _copy(reader, writer):
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
