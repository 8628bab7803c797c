"""The device tree, from a sysfs that the tests make."""

import os

import pytest
from harness import run


@pytest.fixture
def bluefield(tmp_path):
    """The environment for one port of a BlueField, seen from its Arm cores."""
    root = tmp_path / "sys"

    def make(folder, listed_in, device=None, **attributes):
        folder.mkdir(parents=True)
        for name, value in attributes.items():
            (folder / name).write_text(f"{value}\n")
        (root / listed_in).mkdir(parents=True, exist_ok=True)
        (root / listed_in / folder.name).symlink_to(folder)
        if device:
            (folder / "device").symlink_to(device)
        return folder

    pf = make(root / "devices/pci0000:00/0000:03:00.0", "bus/pci/devices", numa_node=1)
    sf = make(pf / "mlx5_core.sf.2", "bus/auxiliary/devices", sfnum=88)
    for name, port in {"p0": "p0", "pf0hpf": "c1pf0", "rep\x1b": "pf0sf88"}.items():
        make(pf / "net" / name, "class/net", pf, phys_port_name=port, phys_switch_id="ab")
    make(sf / "net/sf88", "class/net", sf, address="02:00:00:00:00:58", mtu=9000)
    make(sf / "infiniband/mlx5_2", "class/infiniband", sf, fw_ver="32.39.2048")
    return os.environ | {"HEADRACE_SYSFS": str(root)}


def test_the_tree(bluefield):
    text = run("devices", env=bluefield).succeeded().stdout.decode()
    tree = """
p0
  kind          physical function
  PCI address   0000:03:00.0
  NUMA node     1
  interface     p0, port p0
    sf88
      kind          scalable function
      representor   'rep\\x1b'
      PCI address   0000:03:00.0
      NUMA node     1
      interface     sf88, 02:00:00:00:00:58, MTU 9000
      verbs         mlx5_2
      firmware      32.39.2048
    pf0hpf
      kind          representor
      represents    a function of another host
      NUMA node     1
      interface     pf0hpf, port c1pf0
    'rep\\x1b'
      kind          representor
      represents    sf88
"""
    assert tree in text


def test_the_json(bluefield):
    results = run("devices", "--json", "-", env=bluefield).succeeded().envelope["results"]
    devices = {device["name"]: device for device in results}
    assert devices["sf88"] == {
        "name": "sf88",
        "kind": "network",
        "pci_address": "0000:03:00.0",
        "firmware_version": "32.39.2048",
        "capabilities": [],
        "limits": {},
        "numa_node": 1,
        "network": {
            "function": "scalable",
            "driver": None,
            "interfaces": [
                {"name": "sf88", "mac": "02:00:00:00:00:58", "mtu_bytes": 9000, "port_name": None}
            ],
            "verbs_names": ["mlx5_2"],
            "parent": "p0",
            "partner": "rep\x1b",
            "represents_other_host": False,
        },
    }
    assert devices["pf0hpf"]["network"]["represents_other_host"]
    limits = devices["cpu"]["limits"]
    assert set(limits) == set(devices["cpu"]["capabilities"])
    assert limits["dma"] == {"buffer_bytes": None, "chain_segments": 1024, "queue_depth": 2**20}
    assert limits["comch"]["buffer_bytes"] == 128 << 10


@pytest.mark.parametrize("name", ["p0", "mlx5_2", "03:00.0"])
def test_a_receiver_refuses_a_network_device(bluefield, name):
    line = ("receive", "mem://?count=10", "--layout", "bench", "--device", name)
    run(*line, env=bluefield).failed(2, "network device", "'cpu'")
