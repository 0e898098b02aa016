import socket
import subprocess
import sys

import pytest

from scripts.harness import REPO

SERVES = """
from nested_memory.api import NestedMemory
from nested_memory.web import app, server

server.REQUEST_TIMEOUT = 1
listener = server.listen("127.0.0.1", 0)
print(listener.getsockname()[1], flush=True)
server.serve(app.build(NestedMemory(), "t"), listener)
"""
HEAD = b"POST /pin?token=t HTTP/1.1\r\nHost: localhost\r\n"


@pytest.fixture
def server(home):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": REPO}
    return home.start("-c", SERVES, program=[sys.executable], **options)


def test_half_sent_requests_time_out_quietly(server):
    address = ("127.0.0.1", int(server.stdout.readline()))
    halves = (b"", HEAD, HEAD + b"Content-Length: 99\r\n\r\nid=")
    connections = [socket.create_connection(address, timeout=60) for _ in halves]
    for connection, half in zip(connections, halves, strict=True):
        connection.sendall(half)
    for connection in connections:
        with connection:
            assert connection.recv(1) == b""
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(b"GET /?token=t HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 200"
    server.terminate()
    assert server.communicate()[1] == ""
