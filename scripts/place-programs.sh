#!/bin/bash
# Copies what changed from build/obj, kits/ and console/ to where it runs.
source scripts/lib.sh
shopt -s nullglob

update() {
    [ ! "$1" -nt "$2" ] || place "$1" "$2"
}

for name in kosa8 kosa8d kosa8-{net,broker,hook,image,forward,switch,tls}; do
    update "build/obj/$name" "build/bin/$name"
done
update build/obj/kosa8-guestd build/share/kosa8/kosa8-guestd
for file in kits/*.yaml console/*; do
    update "$file" "build/share/kosa8/$file"
done
for source in tests/tools/*.c bench/*.c; do
    name=${source##*/}
    update "build/obj/${name%.c}" "build/tools/${name%.c}"
done
update build/obj/confinement_recorder.so build/tools/confinement_recorder.so
