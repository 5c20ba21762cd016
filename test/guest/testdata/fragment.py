"""Fragments nearly all memory until killed: pins one page in every 256 kB, and frees the rest."""

import ctypes
import fcntl
import mmap
import os
import resource
import signal

PAGE = 4096
STRIDE = 256 * 1024
MADV_POPULATE_WRITE = 23
SLOTS = 256  # pages that one pipe holds


class IoVec(ctypes.Structure):
    _fields_ = [("base", ctypes.c_void_p), ("length", ctypes.c_size_t)]


def available() -> int:
    with open("/proc/meminfo") as meminfo:
        return next(int(line.split()[1]) * 1024 for line in meminfo if line.startswith("MemAvailable:"))


def main() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
    size = (available() - (100 << 20)) // STRIDE * STRIDE
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    memory.madvise(MADV_POPULATE_WRITE)
    start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    # A page that sits in a pipe cannot be moved, so compaction is powerless against it.
    for index, offset in enumerate(range(0, size, STRIDE)):
        if index % SLOTS == 0:
            _, pipe = os.pipe()
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, SLOTS * PAGE)
        if libc.vmsplice(pipe, ctypes.byref(IoVec(start + offset, PAGE)), 1, 0) != PAGE:
            raise OSError(ctypes.get_errno(), "vmsplice")
    memory.madvise(mmap.MADV_DONTNEED)
    open("/run/fragmented", "w").close()
    signal.pause()


main()
