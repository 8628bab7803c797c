"""UDP between two network namespaces."""

import harness
import wire
from harness import Listener, check_ledger, send


def test_between_two_namespaces(network, layout):
    content = wire.payloads(range(200))
    source = f"udp://{network.rx.address}:0"
    with Listener(
        layout, "--count", 200, "--output", "out", "--json", "-", source=source, side=network.rx
    ) as listener:
        send(
            listener.uri, layout, "--input", wire.write(content, "in"), side=network.tx
        ).succeeded()
        check_ledger(listener.finish().succeeded().result, placed=200)
    assert harness.written("out") == content
