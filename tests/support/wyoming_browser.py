"""Find Wyoming servers as Home Assistant does, and print a line of JSON for each change.

This sends multicast, so run it only within a network namespace: python -m MODULE ADDRESS
"""

import asyncio
import json
import sys

from wyoming.client import AsyncTcpClient
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeVoice
from zeroconf import ServiceStateChange
from zeroconf.asyncio import AsyncServiceBrowser, AsyncZeroconf

from tests.support.dictating import payloads

SERVICE_TYPE = "_wyoming._tcp.local."


async def visit(address, port):
    """Ask for the voices at once and only once, and have the first one speak."""
    async with AsyncTcpClient(address, port) as client:
        await client.write_event(Describe().event())
        (program,) = Info.from_event(await client.read_event()).tts
        await client.write_event(Synthesize("Hi.", SynthesizeVoice(program.voices[0].name)).event())
        events = [await client.read_event()]
        while events[-1].type != "audio-stop":
            events.append(await client.read_event())
    return {"program": program.name, "speaks": bool(payloads(events))}


async def browse(own_address):
    changes = asyncio.Queue()

    def on_change(name, state_change, **_):
        changes.put_nowait((name, state_change))

    async with AsyncZeroconf(interfaces=[own_address]) as zeroconf:
        AsyncServiceBrowser(zeroconf.zeroconf, SERVICE_TYPE, [on_change])
        while True:
            name, change = await changes.get()
            line = {"name": name.removesuffix(f".{SERVICE_TYPE}"), "change": change.name}
            if change is ServiceStateChange.Added:
                info = await zeroconf.async_get_service_info(SERVICE_TYPE, name, timeout=30_000)
                line |= {"addresses": info.parsed_addresses(), "port": info.port}
                line |= await visit(info.parsed_addresses()[0], info.port)
            if change is not ServiceStateChange.Updated:
                print(json.dumps(line), flush=True)


if __name__ == "__main__":
    asyncio.run(browse(sys.argv[1]))
