#!/bin/bash
# install.sh PREFIX [DESTDIR]: installs what `make` built.
source scripts/lib.sh

prefix=$1
[[ $prefix == /* ]] || die "PREFIX must start with a slash" "Try PREFIX=\$HOME/.local"
top=${2:-}$prefix
mkdir -p "$top"/{bin,lib/systemd/user,share/{man/man1,doc/kosa8}} 2>/dev/null ||
    die "cannot write to $top" "Use sudo, or try PREFIX=\$HOME/.local"

# The programs find each other, and the guest's files, from where they really are.
while read -r file; do
    place "build/$file" "$top/lib/kosa8/$file"
done < <(cd build && find bin share -type f)
chmod -R a+rX "$top/lib/kosa8"
for name in kosa8 kosa8d; do
    ln -sfn "../lib/kosa8/bin/$name" "$top/bin/$name"
done

unit=$(<packaging/kosa8d.service)
echo "${unit//@PREFIX@/"$prefix"}" >"$top/lib/systemd/user/kosa8d.service"
place packaging/kosa8.bash "$top/share/bash-completion/completions/kosa8"
/usr/bin/python3 scripts/man_pages.py build/bin/kosa8 "$top/share/man/man1"
cp -r LICENSE README.md docs examples "$top/share/doc/kosa8"
