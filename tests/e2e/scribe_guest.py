"""Runs in the guest: writes checksummed blocks to memory, the page cache and the disk, never
syncing. Whoever opens /tmp/verdict makes it check them all, and reads "ok COUNT" or what is wrong.
"""

import hashlib
import mmap
import os
import time

SLOTS, SIZE = 256, 4096


def block(count):
    return hashlib.sha256(str(count).encode()).digest() * (SIZE // 32)


def faults(slot):
    at = slot * SIZE
    os.preadv(direct, [aligned], at)
    copies = {
        "memory": memory[at : at + SIZE],
        "cache": os.pread(cached, SIZE, at),
        "disk": aligned[:],
    }
    return [f"{name}:{slot}" for name, data in copies.items() if data != block(latest[slot])]


def write(slot, count):
    aligned[:] = memory[slot * SIZE : (slot + 1) * SIZE] = block(count)
    os.pwrite(cached, aligned, slot * SIZE)
    os.pwrite(direct, aligned, slot * SIZE)
    latest[slot] = count


def answer_if_asked():
    try:
        asker = os.open("/tmp/verdict", os.O_WRONLY | os.O_NONBLOCK)
    except OSError:
        return
    wrong.extend(fault for slot in range(SLOTS) for fault in faults(slot))
    os.write(asker, f"{' '.join(wrong[:9]) or 'ok'} {count}\n".encode())
    os.close(asker)
    time.sleep(0.1)


memory, aligned, latest, wrong = mmap.mmap(-1, SLOTS * SIZE), mmap.mmap(-1, SIZE), {}, []
cached = os.open("/var/tmp/cached", os.O_RDWR | os.O_CREAT)
direct = os.open("/var/tmp/direct", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
for count in range(SLOTS):
    write(count, count)
os.mkfifo("/tmp/verdict")
while True:
    count += 1
    slot = count * 97 % SLOTS
    wrong.extend(faults(slot))
    write(slot, count)
    if count % 16 == 0:
        answer_if_asked()
        time.sleep(0.02)
