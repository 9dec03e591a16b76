#!/bin/bash
# nest.sh SECONDS COMMAND...: runs COMMAND as root in an emulated machine that has a working KVM.
# That machine has no network device. It sees the host's files read-only, and has a /tmp of its own.
# OUTER_KERNEL names a folder that guest/kernel.sh made, if it is not to run the guest's own kernel.
source scripts/lib.sh

MEMORY=4G
DISK=32G
SHARE=build/share/kosa8
MODULES=${OUTER_KERNEL:-build/kernel}
KERNEL=${OUTER_KERNEL:-$SHARE}/vmlinux

limit=$1
shift
[ -d "$MODULES/nesting" ] || die "the guest kernel is not built" "Run 'make test-kvm'."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

make_initramfs() {
    local root=$scratch/root
    unsquashfs -quiet -no-progress -dest "$root" "$SHARE/images/busybox.squashfs" bin/busybox
    mkdir "$root"/{dev,modules}
    find "$MODULES"/{modules,nesting} -name '*.ko' -exec cp -t "$root/modules" {} +
    install scripts/kvm/init.sh "$root/init"
    echo "${@@Q}" >"$root/command"
    (cd "$root" && find . | cpio --quiet --create --format=newc -R 0:0)
}

# The disk behind /tmp. Reading the programs and images from there is much faster than through 9p.
make_disk() {
    mkdir -p "$scratch/disk/repository"
    cp -r --parents build/{bin,share,tools} pyproject.toml scripts src tests/{e2e,fixtures} \
        "$scratch/disk/repository"
    truncate -s "$DISK" "$1"
    mkfs.ext4 -q -O ^has_journal -E lazy_itable_init=1 -d "$scratch/disk" "$1"
}

make_initramfs "$@" >"$scratch/initramfs.cpio"
make_disk "$scratch/disk.img"

kernel_options=(console=ttyS0 quiet panic=-1 no_timer_check cryptomgr.notests mitigations=off
    init_on_alloc=0 nowatchdog tsc=reliable)
status=0
# Emulation offers AMD's virtualisation on any host. It is slow with the three features left out.
# One CPU, since with two QEMU can run stale code while the kernel patches itself, which panics.
timeout --foreground --kill-after=10 "$limit" qemu-system-x86_64 \
    -nodefaults -no-user-config -no-reboot -display none \
    -M q35 -accel tcg -cpu max,la57=off,erms=off,fsrm=off -smp 1 -m "$MEMORY" \
    -kernel "$KERNEL" -initrd "$scratch/initramfs.cpio" -append "${kernel_options[*]}" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -drive "file=$scratch/disk.img,format=raw,if=virtio,cache=unsafe" \
    -serial stdio -serial "file:$scratch/status" </dev/null || status=$?

[ $status != 124 ] || die "the outer machine did not finish in $limit seconds"
[ $status = 0 ] || die "the outer machine's QEMU ended with status $status"
[ -s "$scratch/status" ] || die "the outer machine crashed before its command ended"
exit "$(tr -dc 0-9 <"$scratch/status")"
