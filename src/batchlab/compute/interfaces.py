"""The network interface on which Gloo reaches the ranks of other machines."""

import os
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Network

from batchlab.errors import UserError

VARIABLE = "GLOO_SOCKET_IFNAME"


def choose_gloo_interface() -> None:
    """Name the interface on the main rank's subnet, where Gloo would take loopback and leave the others waiting.

    Gloo goes by the address of the machine's own name, which Debian and Ubuntu put on loopback.
    """
    import psutil

    master, size = os.environ.get("MASTER_ADDR", "localhost"), os.environ["WORLD_SIZE"]
    is_one_machine = os.environ.get("LOCAL_WORLD_SIZE", size) == size or master.startswith(("localhost", "127.", "::1"))
    if VARIABLE in os.environ or is_one_machine or (address := _resolve(master)) is None:
        return
    if (own := _resolve(socket.gethostname())) is not None and not own.is_loopback:
        return
    subnets = [
        (name, IPv4Network(f"{each.address}/{each.netmask or 32}", strict=False))
        for name, addresses in psutil.net_if_addrs().items()
        for each in addresses
        if each.family == socket.AF_INET and not IPv4Address(each.address).is_loopback
    ]
    if (name := next((name for name, subnet in subnets if address in subnet), None)) is None:
        names = ", ".join(dict(subnets)) or "lo"
        raise UserError(
            f"This machine's name does not give an address that other machines can reach. Set {VARIABLE} on each to "
            f"the network interface that joins them. This one has {names}."
        )
    os.environ[VARIABLE] = name


def _resolve(host: str) -> IPv4Address | None:
    with suppress(OSError):
        return IPv4Address(socket.gethostbyname(host))
    return None
