"""`send --replay`."""

import json
import socket
import struct
import subprocess

import harness
import pytest
import wire
from harness import Background, Listener, check_ledger, run

PAYLOADS = [wire.payload(index, size) for index, size in enumerate([5, 1400, 0, 1400, 1400, 300])]


def timed_capture(stamps_ms, payloads=PAYLOADS):
    records = [
        struct.pack("<IIII", ms // 1000, ms % 1000 * 1000, len(frame), len(frame)) + frame
        for ms, frame in zip(stamps_ms, map(wire.frame, payloads), strict=True)
    ]
    return wire.write(wire.pcap([]) + b"".join(records))


def replay(destination, capture, *arguments, **options):
    return run("send", destination, "--replay", capture, "--json", "-", *arguments, **options)


def payloads_in(path):
    content, found = harness.written(path)[24:], []
    while content:
        end = 16 + struct.unpack_from("I", content, 8)[0]
        found.append(content[16 + 42 : end])
        content = content[end:]
    return found


def test_payloads_of_any_length_reach_a_socket():
    big = wire.payload(9, 20000)
    frames = [wire.frame(payload) for payload in PAYLOADS]
    frames += [wire.frame(b"another port's", 6000), wire.link_frame(bytes(28), protocol=wire.ARP)]
    frames += map(wire.link_frame, wire.ipv4_fragments(wire.udp(big), 1480, 1))
    capture = wire.write(wire.pcapng(frames))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as peer:
        peer.settimeout(harness.TIMEOUT_SECONDS)
        peer.bind(("127.0.0.1", 0))
        done = replay(f"udp://127.0.0.1:{peer.getsockname()[1]}", capture, "--port", wire.PORT)
        assert (done.succeeded().result["sent"], done.warnings) == (7, [])
        assert [peer.recv(65536) for _ in range(7)] == [*PAYLOADS, big]


def test_a_receiver_sees_the_captures_faults(layout):
    capture = wire.write_capture(map(wire.packet, [0, 1, 2, 3, 5, 4, 4, 7]))
    with Listener(layout, "--count", 8, "--idle-ms", 600_000, "--json", "-") as listener:
        replay(listener.uri, capture).succeeded()
        result = listener.finish().succeeded().result
    check_ledger(result, placed=7, lost=1, duplicate=1, reordered=1)


@pytest.mark.parametrize(
    ("span_ms", "options", "least_seconds"),
    [
        (100, [], 0.1),
        (50, ["--speed", 0.5], 0.1),
        # These would outlast the test at the capture's own pace.
        (1_000_000, ["--speed", 10_000], 0.1),
        (1_000_000, ["--speed", "max"], 0),
        (1_000_000, ["--rate", "60pps"], 0.1),
        (1_000_000, ["--rate", "360k"], 0.1),
    ],
)
def test_it_never_runs_ahead(span_ms, options, least_seconds):
    capture = timed_capture(1000 + step * span_ms // 5 for step in range(6))
    done = replay("out", capture, "--max-pause", 1000, *options).succeeded()
    assert done.result["seconds"] >= least_seconds
    assert (payloads_in("out"), done.warnings) == (PAYLOADS, [])


def test_wild_time_stamps_are_bounded_and_told_of():
    capture = timed_capture([5000, 5001, 4_000_000_000_000, 5002, 1000, 1001])
    done = replay("out", capture, "--max-pause", 0.05).succeeded()
    assert payloads_in("out") == PAYLOADS
    assert len(done.warnings) == 2
    assert "backwards" in done.stderr
    assert "cut to 0.05 s" in done.stderr


def test_limits():
    capture = timed_capture([1000, 1000, 1000, 1000, 1000, 2_000_000])
    assert replay("out", capture, "--count", 2).succeeded().result["sent"] == 2
    assert payloads_in("out") == PAYLOADS[:2]
    done = replay("out", capture, "--max-pause", 1000, "--seconds", 0.05).succeeded()
    assert payloads_in("out") == PAYLOADS[: done.result["sent"]] != PAYLOADS
    done = replay("out", capture, "--speed", "max", "--max-payload-bytes", 300).succeeded()
    assert payloads_in("out") == [payload for payload in PAYLOADS if len(payload) <= 300]
    assert done.result["dropped"] == 3
    assert "more than 300 bytes" in done.stderr


def test_it_follows_a_pipe_until_interrupted():
    arguments = ("send", "out", "--replay", "-", "--port", wire.PORT, "--json", "-")
    with Background(*arguments, stdin=subprocess.PIPE) as sender:
        content = wire.pcap(map(wire.frame, PAYLOADS))
        for part, count in (content[:-10], 5), (content[-10:], 6):
            sender.process.stdin.write(part)
            sender.process.stdin.flush()
            harness.wait_until(lambda n=count: harness.written("out").endswith(PAYLOADS[n - 1]))
        assert sender.interrupt().succeeded().result["sent"] == 6
    assert payloads_in("out") == PAYLOADS


def test_all_before_the_damage_is_sent():
    whole = wire.pcap(map(wire.frame, PAYLOADS))
    done = replay("out", wire.write(whole[:-1])).succeeded()
    assert payloads_in("out") == PAYLOADS[:5]
    assert "cut short" in done.stderr
    done = replay("out", wire.write(whole + b"\xff" * 100)).failed(1, "in.pcap")
    assert done.result["sent"] == 6
    assert payloads_in("out") == PAYLOADS


def test_bad_input_leaves_the_destination_alone(capture):
    wire.write(b"old", "out")
    two_ports = wire.write(wire.pcap([wire.frame(b"a", 1), wire.frame(b"b", 2)]), "two.pcap")
    for arguments, *words in [
        ([two_ports], "2 UDP ports are in", "--port"),
        ([capture, "--port", 9], "nothing went to port 9", wire.PORT),
        ([wire.write(b"plain text", "text")], "no pcap"),
        (["missing"], "missing"),
        (["udp://127.0.0.1:0"], "URI"),
        (["out"], "the capture", "the destination"),
        ([capture, "--speed", 0], "--speed", "above 0"),
        ([capture, "--speed", 2, "--rate", 1], "--speed", "--rate"),
        ([capture, "--layout", "bench"], "--layout", "--replay"),
        ([capture, "--drop", 0.1], "--drop", "--replay"),
    ]:
        replay("out", *arguments).failed(2, *words)
    replay("out", "-", input=wire.pcap([])).failed(2, "nothing to replay")
    run("send", "out").failed(2, "--layout or --replay")
    run("send", "out", "--layout", "bench", "--count", 1, "--speed", 2).failed(2, "--speed")
    assert harness.written("out") == b"old"


def test_a_peer_that_leaves_ends_it_with_a_report():
    capture = wire.write_capture(map(wire.packet, range(1000)))
    arguments = ("send", "-", "--replay", capture, "--rate", "20pps", "--json", "report.json")
    with Background(*arguments) as sender:
        harness.read_until(sender.process.stdout.fileno(), wire.packet(1))
        sender.process.stdout.close()
        assert sender.process.wait(harness.TIMEOUT_SECONDS) == 1
    report = json.loads(harness.written("report.json"))
    assert "Broken pipe" in report["error"]
    assert 2 <= report["results"][0]["sent"] < 1000
