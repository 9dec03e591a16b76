#!/bin/bash
# kernel.sh FOLDER: puts the guest's uncompressed kernel and its modules in FOLDER.
# KOSA8_KERNEL names another Debian kernel package, or a .deb file such as `make bindeb-pkg` gives.
source scripts/lib.sh

REQUIRED_MODULES=(virtio_mmio virtio_blk virtio_net virtio_console crc32c_generic ext4 squashfs
    overlay inet_diag tcp_diag)
OPTIONAL_MODULES=(virtio_scsi sd_mod 9pnet_virtio 9p)
# For the machine that test-kvm.sh nests in. No sandbox gets them.
NESTING_MODULES=(virtio_pci kvm_amd veth)

field() {
    apt-cache --no-all-versions show "$1" 2>/dev/null | sed -n "s/^$2: //p" || true
}

# Follows a metapackage to the package that holds the kernel.
find_package() {
    local name dependency
    for name in ${KOSA8_KERNEL:-linux-image-6.12-amd64 linux-image-amd64}; do
        [ -n "$(field "$name" Version)" ] || continue
        dependency=$(field "$name" Depends | grep -o '^linux-image-[^ ,]*' || true)
        echo "${dependency:-$name}"
        return
    done
    die "apt knows no package ${KOSA8_KERNEL:-linux-image-6.12-amd64}" \
        "Run 'sudo apt-get update', or name a package or .deb file in KOSA8_KERNEL."
}

# decompress FILE: by its magic number. Trailing bytes are ignored.
decompress() {
    case $(od -An -N2 -tx1 "$1" | tr -d ' ') in
    fd37) xz -dc --single-stream "$1" ;;
    1f8b) gzip -dcq "$1" || [ $? = 2 ] ;;
    28b5) zstd -dcf "$1" ;;
    7f45) cat "$1" ;;
    *) die "$1 is compressed in an unknown way" "Use a kernel compressed with xz, gzip or zstd." ;;
    esac
}

# The x86 boot protocol's header says where the compressed ELF file lies in a bzImage.
extract_vmlinux() {
    local sectors offset length
    sectors=$(od -An -j $((0x1f1)) -N1 -tu1 "$1")
    read -r offset length < <(od -An -j $((0x248)) -N8 -tu4 "$1")
    dd if="$1" of=payload iflag=skip_bytes,count_bytes bs=1M status=none \
        skip=$(((sectors + 1) * 512 + offset)) count="$length"
    decompress payload
}

# copy_modules FOLDER NAME...: numbers each after its dependencies. Built-in ones need no file.
copy_modules() {
    local folder=$1 paths path name
    shift
    mkdir -p "$folder"
    paths=$(modprobe -C /dev/null -d root -S "$release" --show-depends -a "$@")
    while read -r _ path _; do
        name=$(basename "${path%.ko*}")
        # The accelerated CRC is a soft dependency that fails to load on some CPUs.
        [[ $path == *.ko* && $name != crc32c-intel && -z ${copied[$name]:-} ]] || continue
        copied[$name]=1
        decompress "$path" >"$folder/$(printf %02d "${#copied[@]}")-$name.ko"
    done <<<"$paths"
}

build() {
    say "Unpacking the guest kernel from $1"
    if [[ $1 == *.deb ]]; then dpkg-deb --extract "$1" root; else unpack_package "$1" root; fi
    [ -d root/lib/modules ] || ln -s usr/lib root/lib
    release=$(ls root/lib/modules)
    extract_vmlinux "root/boot/vmlinuz-$release" >out/vmlinux
    depmod -b root "$release"
    declare -A copied=()
    copy_modules out/modules "${REQUIRED_MODULES[@]}"
    copy_modules out/modules/optional "${OPTIONAL_MODULES[@]}"
    copy_modules out/nesting "${NESTING_MODULES[@]}"
}

if [[ ${KOSA8_KERNEL:-} == *.deb ]]; then
    package=$(realpath -e "$KOSA8_KERNEL")
    key=$(cat "$0" "$package" | recipe_key)
else
    package=$(find_package)
    key=$({ cat "$0" && echo "$package" && field "$package" Version; } | recipe_key)
fi
entry=$(cached "kernel-$key" build "$package")
rm -rf "$1/modules" "$1/nesting"
place "$entry/vmlinux" "$1/vmlinux"
cp -r "$entry/modules" "$entry/nesting" "$1"
