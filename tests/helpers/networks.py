"""Servers that listen on every interface are started under `unshare -rn`, where there is only loopback."""

import fcntl
import shutil
import socket
import struct
import subprocess

import pytest


def skip_without_private_networks():
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("needs `unshare -rn`")


def enter_private_network():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == [], (
        "use `unshare -rn`"
    )
    fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # brings loopback up
