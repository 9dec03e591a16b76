#!/bin/bash
# busybox.sh OUTPUT: the smallest image, from Debian's static BusyBox.
source scripts/lib.sh

build() {
    say "Building the busybox image"
    unpack_package busybox-static package
    mkdir -p root/{bin,dev,etc,home/agent,proc,root,run,sys,tmp,usr,var,workspace}
    ln -s bin root/sbin
    ln -s ../bin root/usr/bin
    ln -s ../bin root/usr/sbin
    find package -type f -path '*bin/busybox' -exec cp {} root/bin/busybox \;
    for applet in $(root/bin/busybox --list); do
        [ -e "root/bin/$applet" ] || ln -s busybox "root/bin/$applet"
    done
    printf '%s\n' root:x:0:0:root:/root:/bin/sh agent:x:1000:1000:agent:/home/agent:/bin/sh \
        nobody:x:65534:65534:nobody:/:/bin/false >root/etc/passwd
    printf '%s\n' root:x:0: tty:x:5: agent:x:1000: nogroup:x:65534: >root/etc/group
    echo '127.0.0.1 localhost' >root/etc/hosts
    tar -C root --owner=0 --group=0 --numeric-owner --exclude=./home/agent --exclude=./tmp -cf t .
    tar -C root --owner=1000 --group=1000 --numeric-owner -rf t ./home/agent
    tar -C root --owner=0 --group=0 --numeric-owner --mode=1777 -rf t ./tmp
    squash out/image.squashfs <t
}

key=$({ cat "$0" && declare -f squash; } | recipe_key)
entry=$(cached "busybox-$key" build)
place "$entry/image.squashfs" "$1"
