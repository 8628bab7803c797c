"""tcp:// and shm:// against other programs, and with peers that fail."""

import contextlib
import fcntl
import os
import signal
import socket
import struct
import subprocess
import termios
import time
import uuid

import harness
import pytest
import wire
from harness import Background, Listener, check_ledger, receive, send, wait_until, written

ANY_PORT = "tcp://127.0.0.1:0"
NOBODY = 65534


def stream(count):
    return b"".join(map(wire.packet, range(count)))


def listen(layout, source, *arguments, **options):
    saving = ("--output", "out", "--json", "-", "--window-packets", 10)
    return Listener(layout, *saving, *arguments, source=source, **options)


def endless_sender(uri, layout, rate="2kpps", **options):
    return Background("send", uri, "--layout", layout, "--rate", rate, **options)


@pytest.fixture
def server():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.settimeout(harness.TIMEOUT_SECONDS)
        yield listening


def uri_of(server):
    return "tcp://{}:{}".format(*server.getsockname())


@pytest.fixture
def name():
    return f"shm://test-{uuid.uuid4().hex}"


@pytest.fixture(params=["tcp", "shm"])
def source(request, name):
    return ANY_PORT if request.param == "tcp" else name


def test_socat_into_tcp(layout):
    harness.need("socat")
    with listen(layout, ANY_PORT) as listener:
        to = f"TCP:127.0.0.1:{listener.port},nodelay"
        subprocess.run(["socat", "-u", "-b", "47", "-", to], input=stream(500), check=True)
        check_ledger(listener.finish().succeeded().result, placed=500)
    assert written("out") == wire.payloads(range(500))


def test_a_receiver_connects_to_a_server_from_its_local_address(layout, server):
    source = uri_of(server) + "?connect=on&local=127.0.0.3"
    saving = ("--output", "out", "--json", "-")
    with Background("receive", source, "--layout", layout, *saving) as receiver:
        connection, (host, _) = server.accept()
        with connection:
            connection.sendall(stream(30))
        done = receiver.finish().succeeded()
    check_ledger(done.result, placed=30)
    assert done.stderr.startswith(f"connected to {uri_of(server)}\n")
    assert "listening" not in done.stderr
    assert host == "127.0.0.3"
    assert written("out") == wire.payloads(range(30))


def test_a_merged_source_that_fails_leaves_the_others_running(layout, server, name):
    with listen(layout, name, uri_of(server) + "?connect=on") as listener:
        assert listener.uri == name
        with server.accept()[0] as connection:
            connection.sendall(stream(20) + b"abc")
        wait_until(lambda: written("out") == wire.payloads(range(20)))
        send(name, layout, "--input", wire.write(wire.payloads(range(50)), "in")).succeeded()
        done = listener.finish().failed(1, "3 bytes into a frame")
    check_ledger(done.result, placed=50, duplicate=20)
    assert written("out") == wire.payloads(range(50))


@pytest.mark.parametrize(
    ("tail", "resets", "words"),
    [(b"abc", False, "3 bytes into a frame of 69"), (b"", True, "reset"), (b"abc", True, "reset")],
)
def test_a_broken_stream_keeps_its_whole_frames(layout, tail, resets, words):
    with listen(layout, ANY_PORT) as listener:
        with socket.create_connection(("127.0.0.1", listener.port)) as peer:
            peer.sendall(stream(25) + tail)
            wait_until(lambda: fcntl.ioctl(peer, termios.TIOCOUTQ, bytes(4)) == bytes(4))
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
        check_ledger(listener.finish().failed(1, "25 whole frames", words).result, placed=25)
    assert written("out") == wire.payloads(range(25))


def test_a_sender_ends_cleanly_for_a_slow_peer_that_talks(layout, server):
    """The pause outlasts the timeout, which is only for a peer that does not answer."""
    count = 20000
    server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    uri = uri_of(server) + "?timeout=2&local=127.0.0.4"
    payloads = wire.write(wire.payloads(range(count)), "in")
    with Background("send", uri, "--layout", layout, "--input", payloads) as sender:
        connection, (host, _) = server.accept()
        with connection, connection.makefile("rb") as reader:
            connection.sendall(b"hello")
            time.sleep(4)
            frames = reader.read()
        sender.finish().succeeded()
    assert host == "127.0.0.4"
    assert len(frames) == 69 * count
    assert frames[-64:] == wire.payload(count - 1)


def test_both_ends_notice_a_link_that_goes_silent(layout, network):
    with (
        listen(layout, f"tcp://{network.rx.address}:0?timeout=2", side=network.rx) as listener,
        endless_sender(listener.uri + "?timeout=2", layout, side=network.tx) as sender,
    ):
        wait_until(lambda: written("out"))
        for side, peer in (network.tx, network.rx), (network.rx, network.tx):
            nowhere = "lladdr 02:00:00:00:00:99"
            side.run(f"ip neighbour replace {peer.address} {nowhere} dev {side.interface}")
        assert listener.finish().failed(1, "stopped answering", "timeout=2").result["placed"] > 0
        sender.finish().failed(1, "stopped answering")


def test_tcp_set_up_errors(layout, server):
    taken = uri_of(server)
    receive(taken, layout).failed(2, "in use")
    receive(ANY_PORT + "?local=127.0.0.1", layout).failed(2, "connect=on")
    receive(ANY_PORT + "?timeout=1", layout).failed(2, "timeout", "2 to 3600")
    send(ANY_PORT, layout).failed(2, "port is 0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        send(uri_of(deaf), layout).failed(2, "nothing listens")
        receive(uri_of(deaf) + "?connect=on", layout).failed(2, "nothing listens")


def test_a_second_sender_is_refused_and_the_first_hears_of_a_stop(layout, source):
    with listen(layout, source) as listener, endless_sender(listener.uri, layout) as sender:
        wait_until(lambda: written("out"))
        send(listener.uri, layout, "--count", 1).failed(2, "it has its one")
        result = listener.interrupt().succeeded().result
        check_ledger(result, placed=result["received"])
        sender.finish().failed(1, "start both ends again")


def test_a_receiver_that_stops_at_the_last_packet_fails_nobody(layout, source):
    with listen(layout, source, "--count", 5000) as listener:
        send(listener.uri, layout, "--count", 5000).succeeded()
        check_ledger(listener.finish().succeeded().result, placed=5000)


def test_shm_tells_a_killed_sender_from_one_that_ends(layout, name):
    for number, status in (signal.SIGINT, 0), (signal.SIGKILL, 1):
        with listen(layout, name) as listener, endless_sender(name, layout) as sender:
            wait_until(lambda: written("out"))
            sender.interrupt(number)
            done = listener.finish()
        done.failed(1, sender.process.pid, "died") if status else done.succeeded()
        assert len(written("out")) == done.result["placed"] * wire.PAYLOAD_BYTES
        os.remove("out")


def test_a_killed_shm_receiver_leaves_nothing_behind(layout, name):
    with listen(layout, name) as listener, endless_sender(name, layout, "200kpps") as sender:
        wait_until(lambda: written("out"))
        listener.interrupt(signal.SIGKILL)
        sender.finish().failed(1, "receiver died")
    with listen(layout, name) as listener:
        receive(name, layout).failed(2, "in use")
        listener.interrupt(signal.SIGKILL)
    send(name, layout).failed(2, "start the receiver first")


def test_shm_refuses_packets_past_its_frames_and_goes_on_waiting(layout, name):
    large = wire.write_layout(payload_bytes=1000, name="large.toml")
    with listen(layout, name) as listener:
        send(name, large, "--count", 5).failed(1, "do not fit", "?frame=1005")
        send(name, layout, "--count", 5).succeeded()
        check_ledger(listener.finish().succeeded().result, placed=5)
    with listen(layout, name + "?frame=1005") as listener:
        send(name, large, "--count", 5).succeeded()
        check_ledger(listener.finish().succeeded().result, placed=5)
    receive("shm://a/b", layout).failed(2, "shm://NAME")


@contextlib.contextmanager
def as_another_user():
    if os.geteuid() != 0:
        harness.lacking("root", "only root can act as another user")
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)


def test_shm_is_for_one_user(layout, name):
    address = "\0headrace/shm/" + name.removeprefix("shm://")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as theirs:
        with as_another_user():
            theirs.bind(address)
            theirs.listen()
        send(name, layout).failed(2, f"user {NOBODY}")
    with (
        listen(layout, name) as listener,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as theirs,
    ):
        with as_another_user():
            theirs.connect(address)
        assert socket.recv_fds(theirs, 100, 4)[:2] == (b"", [])
        send(name, layout, "--count", 5).succeeded()
        assert "another user" in listener.finish().succeeded().warnings[0]
