"""Knows that nothing in a folder has changed without looking at every file, where the kernel can vouch for that."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

# On any other kind, such as a network share or a folder of a virtual machine's host, a change may go unannounced.
_LOCAL_FILE_SYSTEMS = {"bcachefs", "btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class Watch:
    """Linux queues an event before the call that caused it returns, so asking takes no waiting and misses nothing."""

    def __init__(self) -> None:
        self._events: Any = None
        self._process = os.getpid()
        self._devices: dict[int, bool] = {}
        self._complete = False

    def restart(self) -> None:
        """Begins a pass over the folder, which must `add` each directory before it lists it."""
        if self._process != os.getpid():
            # A forked process would take its parent's events.
            self.close()
            self._process = os.getpid()
        if self._events is None and sys.platform == "linux":
            from inotify_simple import INotify

            with suppress(OSError):
                self._events = INotify(nonblocking=True)
        self._complete = self._events is not None
        if self._events:
            self._events.read(timeout=0)

    def add(self, directory: Path) -> None:
        if not self._complete:
            return
        from inotify_simple import flags, masks

        try:
            self._events.add_watch(directory, masks.ALL_EVENTS & ~(flags.ACCESS | flags.OPEN | flags.CLOSE_NOWRITE))
            self._complete = self._is_local(directory.stat().st_dev)
        except OSError:
            self._complete = False

    def is_quiet(self) -> bool:
        """Whether it is certain that nothing changed since the last pass began."""
        if self._complete and (self._process != os.getpid() or self._events.read(timeout=0)):
            self._complete = False
        return self._complete

    def close(self) -> None:
        if self._events:
            self._events.close()
        self._events, self._complete = None, False

    def _is_local(self, device: int) -> bool:
        if device not in self._devices:
            number = f"{os.major(device)}:{os.minor(device)}"
            mounts = (line.split() for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines())
            kinds = {mount[mount.index("-") + 1] for mount in mounts if mount[2] == number}
            # A btrfs subvolume has a device number of its own, and no mount.
            self._devices[device] = kinds <= _LOCAL_FILE_SYSTEMS
        return self._devices[device]
