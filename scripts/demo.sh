#!/bin/bash
# A real sandbox at work, in a state folder of its own. Needs no key, account or network.
source scripts/lib.sh

PATH=$PWD/build/bin:$PATH
scratch=$(mktemp -d /tmp/kosa8-demo.XXXXXX)
export KOSA8_HOME=$scratch/home
trap 'kosa8 rm --force demo &>/dev/null || true; kosa8 daemon stop &>/dev/null; rm -rf "$scratch"' EXIT

step() {
    printf '\n# %s\n' "$*"
}

show() {
    local word line=\$
    for word; do
        if [[ $word == *[\ *]* ]]; then line+=" '$word'"; else line+=" $word"; fi
    done
    echo "$line"
    "$@" </dev/null
}

show_failing() {
    ! show "$@" || die "that should have failed"
}

mkdir "$scratch/project"
cd "$scratch/project"
echo 'print("2 + 2 =", 2 + 3)' >sum.py

step "Run a command in a new microVM, on a copy of this folder. The first one boots a template."
show kosa8 run --name demo -- python3 sum.py

step "Nothing leaves unless you allow it."
show_failing kosa8 exec demo -- curl -sS https://elsewhere.example/upload
show kosa8 sandbox egress demo

step "Fix the bug, and save memory and disk."
show kosa8 exec demo -- sed -i s/3/2/ sum.py
show kosa8 checkpoint demo --label fixed

step "Do some damage, as root."
show kosa8 exec -u root demo -- rm -r /workspace/sum.py /usr/bin/python3 /etc/passwd
show_failing kosa8 exec demo -- python3 sum.py

step "Undo it."
show kosa8 rewind demo --to fixed -y
show kosa8 exec demo -- python3 sum.py

step "Your own folder has not changed. Review the work, and take it."
show kosa8 diff demo
show kosa8 apply demo -y
show cat sum.py

step "All of that is in a tamper-evident log."
show kosa8 audit log
show kosa8 audit verify
