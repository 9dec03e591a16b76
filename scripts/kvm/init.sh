#!/bin/busybox sh
# shellcheck shell=dash
# PID 1 of the outer machine. Runs /command as root in the host's files, and reports its status.
set -e
/bin/busybox --install -s /bin
trap 'echo $? >/dev/ttyS1; poweroff -f' EXIT
mount -t devtmpfs devtmpfs /dev

for module in /modules/*.ko; do
    insmod "$module"
done
# As on a user's host, it takes membership of a group. isolate.py keeps that one.
chgrp 36 /dev/kvm
chmod 660 /dev/kvm

mkdir /host
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc proc /host/proc
mount -t sysfs sysfs /host/sys
mount -t ext4 -o noatime,noinit_itable /dev/vda /host/tmp
chmod 1777 /host/tmp
mkdir /dev/pts /dev/shm
mount -t devpts -o ptmxmode=666 devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
mount --rbind /dev /host/dev

stty -F /dev/ttyS0 -onlcr
chroot /host /usr/bin/env -i -C /tmp/repository HOME=/tmp PATH=/usr/bin:/bin \
    bash -c "$(cat /command)" </dev/null 2>&1
