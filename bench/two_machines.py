"""Simulates a second machine with Linux namespaces. Open MPI starts ranks on it, and reaches them over TCP.

Run under `unshare --map-root-user --net`, so that the first machine has a network of its own too.
"""

import collections
import contextlib
import fcntl
import multiprocessing
import os
import select
import signal
import socket
import statistics
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

NEAR, FAR = "10.77.0.1", "10.77.0.2"
TUNSETIFF, IFF_TUN_NO_PI = 0x400454CA, 0x1001


def open_tunnel(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN_NO_PI))
    return descriptor


def relay(ends: list[int], delay: float) -> None:
    """Forwards each packet after `delay` seconds. This replaces netem, which not every kernel has."""
    with contextlib.suppress(PermissionError):
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    packets: collections.deque[tuple[float, int, bytes]] = collections.deque()
    while True:
        wait = max(packets[0][0] - time.monotonic(), 0) if packets else None
        for end in select.select(ends, [], [], wait)[0]:
            packets.append((time.monotonic() + delay, sum(ends) - end, os.read(end, 65536)))
        while packets and packets[0][0] <= time.monotonic():
            with contextlib.suppress(OSError):
                os.write(*packets.popleft()[1:])


class FarMachine:
    def __init__(self, folder: Path, hidden: Path | None) -> None:
        hide = f"mount -t tmpfs none '{hidden}' &&" if hidden else ""
        self.process = subprocess.Popen(
            ["unshare", "--net", "--mount", "--uts", "sh", "-c", f"hostname far && {hide} echo && exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdout is not None and self.process.stdout.readline()
        self.shell = folder / "far-shell"
        self.shell.write_text(f'#!/bin/sh\nshift\nexec nsenter -t {self.process.pid} -n -m -u sh -c "$*"\n')
        self.shell.chmod(0o755)

    def processes(self) -> dict[int, str]:
        """The names of the processes on this machine, by process id."""
        network = os.readlink(f"/proc/{self.process.pid}/ns/net")
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if os.readlink(folder / "ns/net") == network:
                    found[int(folder.name)] = (folder / "comm").read_text().strip()
        return found

    def switch_off(self) -> None:
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.communicate()

    def run(self, command: str) -> None:
        subprocess.run([self.shell, FAR, command], check=True)

    def round_trip(self) -> float:
        """The median round trip in seconds, measured as the time until a connection is refused."""
        times = []
        for _ in range(51):
            with socket.socket() as probe:
                start = time.monotonic()
                probe.connect_ex((FAR, 9))
                times.append(time.monotonic() - start)
        return statistics.median(times)

    def mpirun(self) -> list[str]:
        """The command that starts one rank on each machine."""
        options = {"plm_rsh_agent": str(self.shell), "btl": "tcp,self", "pml": "ob1", "rtc": "^hwloc"}
        words = [word for name, value in options.items() for word in ("--mca", name, value)]
        return ["mpirun", "--allow-run-as-root", "--bind-to", "none", "--host", f"{NEAR},{FAR}", *words]


@contextlib.contextmanager
def far_machine(
    folder: Path, hidden: Path | None = None, delay: float | None = None, rate: str | None = None
) -> Iterator[FarMachine]:
    """The new machine cannot see the folder `hidden`. `delay` is one-way, in seconds. `rate` is in tc's syntax."""
    with contextlib.ExitStack() as stack:
        far = FarMachine(folder, hidden)
        stack.callback(far.switch_off)
        if delay is None:
            subprocess.run("ip link add name near type veth peer name far", shell=True, check=True)
            stack.callback(subprocess.run, "ip link delete near", shell=True)
        else:
            ends = [open_tunnel("near"), open_tunnel("far")]
            carrier = multiprocessing.get_context("fork").Process(target=relay, args=(ends, delay))
            carrier.start()
            for end in ends:
                os.close(end)
            stack.callback(carrier.join)
            stack.callback(carrier.kill)

        def set_up(name: str, address: str) -> str:
            limit = f" && tc qdisc add dev {name} root tbf rate {rate} burst 64k latency 100ms" if rate else ""
            return (
                f"ip link set lo up && ip address add {address}/24 dev {name} && ip link set {name} mtu 32000 up{limit}"
            )

        subprocess.run(f"ip link set far netns {far.process.pid} && {set_up('near', NEAR)}", shell=True, check=True)
        far.run(set_up("far", FAR))
        yield far
