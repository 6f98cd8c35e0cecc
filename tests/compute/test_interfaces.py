"""On a made-up machine with three interfaces. Nothing is looked up or sent."""

import os
import socket
from types import SimpleNamespace

import psutil
import pytest

from batchlab import UserError
from batchlab.compute.interfaces import choose_gloo_interface

ADDRESSES = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth1": "10.1.2.4"}


@pytest.fixture
def choose(monkeypatch):
    interfaces = {
        name: [SimpleNamespace(family=socket.AF_INET, address=address, netmask="255.255.0.0")]
        for name, address in ADDRESSES.items()
    }
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: interfaces)

    def choose(own, master, **variables):
        monkeypatch.setattr(socket, "gethostbyname", lambda name: master if name == "head" else own)
        monkeypatch.setattr(
            os, "environ", {"WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "head"} | variables
        )
        choose_gloo_interface()
        return os.environ.get("GLOO_SOCKET_IFNAME")

    return choose


def test_an_interface_is_named_only_where_gloo_would_take_loopback_between_machines(choose):
    assert choose("127.0.1.1", "10.1.9.9") == "eth1"
    assert choose("127.0.1.1", "10.1.9.9", GLOO_SOCKET_IFNAME="ib0") == "ib0"
    assert choose("10.1.2.4", "10.1.9.9") is None
    assert choose("127.0.1.1", "127.0.1.1", LOCAL_WORLD_SIZE="4") is None
    assert choose("127.0.1.1", "127.0.0.1", MASTER_ADDR="127.0.0.1") is None


@pytest.mark.parametrize("master", ["127.0.1.1", "10.200.0.1"])
def test_where_no_interface_is_the_clear_choice_the_variable_is_named(choose, master):
    with pytest.raises(UserError, match=r"Set GLOO_SOCKET_IFNAME.* docker0, eth1"):
        choose("127.0.1.1", master)
