"""UDP between two network namespaces: unicast, multicast, and the sender's address."""

import contextlib
import random
import socket
import struct
import sys
from pathlib import Path

import harness
import pytest
import wire
from harness import Listener, check_ledger, receive, send
from network import Network

# Python lacks the name.
IP_RECVTTL = 12


@pytest.fixture
def network():
    with Network(ipv6=True) as made:
        yield made


def listen(network, layout, source, count, output="out"):
    options = ("--count", count, "--output", output, "--idle-ms", 600_000, "--json", "-")
    return Listener(layout, *options, source=source, side=network.rx)


def send_payloads(side, destination, layout, indexes):
    """Their counters start at 0, whatever the indexes."""
    content = wire.write(wire.payloads(indexes), "in")
    send(destination, layout, "--input", content, side=side).succeeded()


def expect_payloads(listener, indexes, output="out"):
    check_ledger(listener.finish().succeeded().result, placed=len(indexes))
    assert harness.written(output) == wire.payloads(indexes)


@pytest.mark.parametrize(
    ("host", "receiving", "sending"),
    [
        ("10.77.0.2", "", ""),
        ("[fd77::2]", "", ""),
        ("239.1.2.3", "interface=rx0", "interface=tx0"),
        ("239.1.2.3", "interface=rx0", "local=10.77.0.1"),
        ("[ff15::1]", "interface=rx0", "interface=tx0"),
        ("[ff12::1]", "interface=rx0", "interface=tx0"),
    ],
)
def test_a_stream_crosses_the_link(network, layout, host, receiving, sending):
    with listen(network, layout, f"udp://{host}:0?{receiving}", 200) as listener:
        send_payloads(network.tx, f"udp://{host}:{listener.port}?{sending}", layout, range(200))
        expect_payloads(listener, range(200))


def test_one_flow_through_several_queues_makes_one_stream(network, layout):
    with listen(network, layout, "udp://10.77.0.2:0?queues=2&spread=packet", 200) as listener:
        send_payloads(
            network.tx, f"udp://10.77.0.2:{listener.port}?offload=off", layout, range(200)
        )
        assert listener.finish().succeeded().result["placed"] == 200
    assert harness.written("out") == wire.payloads(range(200))


def test_a_group_follows_its_route(network, layout):
    for side in network.tx, network.rx:
        side.run(f"ip route add 239.0.0.0/8 dev {side.interface}")
    with listen(network, layout, "udp://239.1.2.3:0", 4) as listener:
        send_payloads(network.tx, listener.uri, layout, range(4))
        expect_payloads(listener, range(4))


@pytest.mark.parametrize(("a", "b"), [("239.1.1.1", "239.1.1.2"), ("[ff15::a]", "[ff15::b]")])
def test_receivers_share_a_port_and_get_only_their_group(network, layout, a, b):
    streams = {b: range(10, 14), a: range(4)}
    with contextlib.ExitStack() as stack:
        listeners = [
            stack.enter_context(listen(network, layout, f"udp://{group}:5000?interface=rx0", 4, n))
            for n, group in enumerate([a, a, b])
        ]
        for group, indexes in streams.items():
            send_payloads(network.tx, f"udp://{group}:5000?interface=tx0", layout, indexes)
        for number, group in enumerate([a, a, b]):
            expect_payloads(listeners[number], streams[group], str(number))


def test_a_wildcard_gets_no_group_that_another_program_joined(network, layout):
    with network.rx, socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        request = socket.inet_aton("239.1.1.1") + socket.inet_aton(network.rx.address)
        other.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        with listen(network, layout, "udp://0.0.0.0:5000", 4) as listener:
            send_payloads(network.tx, "udp://239.1.1.1:5000?interface=tx0", layout, range(10, 14))
            send_payloads(network.tx, "udp://10.77.0.2:5000", layout, range(4))
            expect_payloads(listener, range(4))


@pytest.mark.parametrize(
    ("group", "wanted", "other"),
    [("232.1.2.3", "10.77.0.1", "10.77.0.9"), ("[ff35::1]", "fd77::1", "fd77::9")],
)
def test_a_source_specific_group_shuts_out_other_senders(network, layout, group, wanted, other):
    network.tx.run(f"ip address add {other} dev tx0 {'nodad' * (':' in other)}")
    uri = f"udp://{group}:5000"
    with (
        listen(network, layout, f"{uri}?interface=rx0&source={wanted}", 4) as specific,
        listen(network, layout, f"{uri}?interface=rx0", 4, "any") as any_source,
    ):
        send_payloads(network.tx, f"{uri}?interface=tx0&local={other}", layout, range(10, 14))
        send_payloads(network.tx, f"{uri}?interface=tx0&local={wanted}", layout, range(4))
        expect_payloads(specific, range(4))
        expect_payloads(any_source, range(10, 14), "any")


@pytest.mark.parametrize("group", ["239.1.2.3", "[ff15::1]"])
def test_a_group_comes_only_from_the_named_interface(network, layout, group):
    tx, rx = network.tx, network.rx
    tx.run(f"ip link add tx1 type veth peer name rx1 netns {rx.path}")
    for side, name, host in (tx, "tx1", 1), (rx, "rx1", 2):
        side.run(f"ip address add 10.78.0.{host}/24 dev {name} && ip link set {name} up")
        side.run(f"ip address add fd78::{host}/64 dev {name} nodad")
    for side, name in (tx, "tx1"), (rx, "rx1"):
        harness.wait_until(
            lambda side=side, name=name: "fe80" in side.run(f"ip address show {name}")
        )
    uri = f"udp://{group}:5000"
    with (
        listen(network, layout, f"{uri}?interface=rx0", 4, "first") as first,
        listen(network, layout, f"{uri}?interface=rx1", 4, "second") as second,
    ):
        send_payloads(tx, f"{uri}?interface=tx1", layout, range(10, 14))
        send_payloads(tx, f"{uri}?interface=tx0", layout, range(4))
        expect_payloads(first, range(4), "first")
        expect_payloads(second, range(10, 14), "second")


@pytest.mark.parametrize(
    ("host", "options", "ttl"),
    [
        ("10.77.0.2", "ttl=9", 9),
        ("239.1.2.3", "interface=tx0", 1),
        ("239.1.2.3", "interface=tx0&ttl=200", 200),
        ("[fd77::2]", "ttl=9", 9),
        ("[ff15::1]", "interface=tx0&ttl=200", 200),
    ],
)
def test_the_sender_has_the_address_and_ttl_asked_for(network, layout, host, options, ttl):
    v6 = host.startswith("[")
    local = "fd77::9" if v6 else "10.77.0.9"
    network.tx.run(f"ip address add {local} dev tx0 {'nodad' * v6}")
    with network.rx, socket.socket(socket.AF_INET6, socket.SOCK_DGRAM) as peer:
        peer.settimeout(harness.TIMEOUT_SECONDS)
        peer.setsockopt(socket.IPPROTO_IP, IP_RECVTTL, 1)
        peer.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVHOPLIMIT, 1)
        request = socket.inet_aton("239.1.2.3") + socket.inet_aton(network.rx.address)
        peer.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, request)
        request = socket.inet_pton(socket.AF_INET6, "ff15::1")
        request += struct.pack("I", socket.if_nametoindex("rx0"))
        peer.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP, request)
        peer.bind(("::", 5000))
        options += f"&local=[{local}]:4321" if v6 else f"&local={local}:4321"
        send_payloads(network.tx, f"udp://{host}:5000?{options}", layout, [0])
        _, [(_, _, hops)], _, sender = peer.recvmsg(100, 100)
    assert (sender[0].removeprefix("::ffff:"), sender[1]) == (local, 4321)
    assert int.from_bytes(hops, sys.byteorder) == ttl


def test_ffmpeg_sends_rtp_to_a_group(network):
    harness.need("ffmpeg")
    packets, payload_bytes = 50, 1024
    audio = random.Random(1).randbytes(packets * payload_bytes)
    wire.write(audio, "audio.raw")
    Path("rtp.toml").write_text(
        "[counter]\noffset = 2\nbytes = 2\n"
        f'[payload]\noffset = 12\nbytes = {payload_bytes}\nsamples = "i16be"\n'
    )
    with listen(network, "rtp.toml", "udp://239.1.2.3:5004?interface=rx0", packets) as listener:
        network.tx.run(
            "ffmpeg -nostdin -loglevel error -f s16be -ar 48000 -ac 1 -i audio.raw "
            f"-af asetnsamples={payload_bytes // 2} -c:a pcm_s16be -f rtp "
            f"'rtp://239.1.2.3:5004?localaddr={network.tx.address}'"
        )
        check_ledger(listener.finish().succeeded().result, placed=packets)
    assert harness.written("out") == audio


def test_bad_options_name_the_way_out(network, layout):
    network.rx.run("ip link add idle0 type veth")
    many = ",".join(f"10.77.0.{host}" for host in range(10, 30))
    for uri, *words in [
        ("239.1.2.3:5000", "no route", "?interface="),
        ("239.1.2.3:5000?interface=eth9", "'eth9'", "ip link"),
        ("239.1.2.3:5000?interface=idle0", "ip link set idle0 up"),
        ("239.1.2.3:5000?interface=rx0&source=fd77::1", "IPv4"),
        ("239.1.2.3:5000?interface=rx0&source=10.77.0.1,", "empty"),
        ("239.1.2.3:5000?interface=rx0&source=10.77.0.1:9", "no port"),
        (f"239.1.2.3:5000?interface=rx0&source={many}", "igmp_max_msf"),
        ("[ff12::1]:5000", "interface"),
        ("10.77.0.2:5000?interface=rx0", "no multicast group"),
        ("10.77.0.2:5000?source=10.77.0.1", "no multicast group"),
        ("10.77.0.2:5000?spread=evenly", "flow, cpu or packet"),
    ]:
        receive(f"udp://{uri}", layout, "--seconds", 1, side=network.rx).failed(2, *words)
    for uri, *words in [
        ("239.1.2.3:5000", "?interface="),
        ("10.77.0.2:5000?ttl=256", "1 to 255"),
        ("10.77.0.2:5000?local=10.77.0.9", "10.77.0.9", "no such address"),
        ("10.77.0.2:5000?local=fd77::1", "IPv4"),
        ("10.77.0.2:5000?local=10.77.0.1:x", "65535"),
    ]:
        send(f"udp://{uri}", layout, "--count", 1, side=network.tx).failed(2, *words)
