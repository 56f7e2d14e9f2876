"""The cost of one call, beside plainer services on the same HTTP server and event loop."""

import asyncio
import gc
import io
import multiprocessing
import socket
from functools import partial
from urllib.parse import urlsplit

import psutil
import uvloop
from aiohttp import web

import gridcontainer.authoring  # noqa: F401 (it makes spyne importable)
from benchmarks.races.model import OURS, Race, Row
from benchmarks.races.stands import container, cpu_seconds
from gridcondor.messages.common import CONDOR
from gridcontainer.messages.wsrf_properties import GetResourceProperty
from gridcontainer.soap import WSRF_RP, write_request

CONNECTIONS = 16
QUESTION = write_request(GetResourceProperty(CONDOR["totalIdleJobs"]))
SPYNES_QUESTION = (
    '<e:Envelope xmlns:e="http://schemas.xmlsoap.org/soap/envelope/"><e:Body>'
    f'<GetResourceProperty xmlns="{WSRF_RP.uri}"><name>totalIdleJobs</name></GetResourceProperty>'
    "</e:Body></e:Envelope>"
).encode()


async def post_many(url, body, token, count):
    async def repeat():
        reader, writer = await asyncio.open_connection(parts.hostname, parts.port)
        for _ in range(count // CONNECTIONS + 1):
            writer.write(request)
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            answer = await reader.readexactly(int(head.partition(b"content-length: ")[2].split()[0]))
            assert head.startswith(b"http/1.1 200"), answer
        writer.close()

    parts = urlsplit(url)
    headers = f"Host: {parts.netloc}\r\nAuthorization: Bearer {token}\r\nContent-Type: text/xml\r\n"
    request = f"POST {parts.path} HTTP/1.1\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body
    await asyncio.gather(*(repeat() for _ in range(CONNECTIONS)))
    return CONNECTIONS * (count // CONNECTIONS + 1)


def per_cpu_second(process, url, body, token, sized):
    uvloop.run(post_many(url, body, token, 100))
    before = cpu_seconds([process])
    count = uvloop.run(post_many(url, body, token, sized(10_000)))
    return {"calls": count / max(cpu_seconds([process]) - before, 0.01)}


def here(sized):
    with container() as pool:
        return per_cpu_second(pool.process, f"{pool.url}/services/Scheduler", QUESTION, pool.token, sized)


def echo():
    return lambda body: body


def spyne_service():
    """With validation, as ours has, but no authentication."""
    from spyne import Application, Integer, Service, Unicode, rpc
    from spyne.protocol.soap import Soap11
    from spyne.server.wsgi import WsgiApplication

    class Properties(Service):
        @rpc(Unicode, _returns=Integer)
        def GetResourceProperty(context, name):
            return len(name)

    def answer(body):
        request = {"REQUEST_METHOD": "POST", "CONTENT_TYPE": "text/xml", "CONTENT_LENGTH": str(len(body))}
        request |= {"SERVER_NAME": "localhost", "SERVER_PORT": "80", "QUERY_STRING": "", "PATH_INFO": "/"}
        request |= {"wsgi.input": io.BytesIO(body), "wsgi.url_scheme": "http"}
        reply = b"".join(service(request, lambda status, headers: None))
        assert b"Fault" not in reply, reply
        return reply

    protocols = {"in_protocol": Soap11(validator="lxml"), "out_protocol": Soap11()}
    service = WsgiApplication(Application([Properties], WSRF_RP.uri, **protocols))
    return answer


def serve(make, listener):
    async def handle(request):
        return web.Response(body=answer(await request.read()), content_type="text/xml")

    answer, application = make(), web.Application()
    application.router.add_post("/", handle)
    gc.freeze()  # As the container does.
    gc.set_threshold(20_000)
    web.run_app(application, sock=listener, access_log=None, print=None, loop=uvloop.new_event_loop())


def plain(make, sized):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = multiprocessing.get_context("fork").Process(target=serve, args=(make, listener))
        server.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            return per_cpu_second(psutil.Process(server.pid), url, SPYNES_QUESTION, "none", sized)
        finally:
            server.kill()


RACES = (
    Race(
        "calls",
        {OURS: here, "spyne": partial(plain, spyne_service), "an echo": partial(plain, echo)},
        (Row("calls", "`GetResourceProperty`", "calls/CPU-s", leads={"spyne": 2, "an echo": 0.5}),),
    ),
)
