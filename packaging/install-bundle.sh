#!/bin/sh
# install.sh --trust KEY.pub [--prefix DIR]: checks this bundle and installs it. Fetches nothing.
case $0 in
*/*) here=${0%/*} ;;
*) here=. ;;
esac
unset LD_LIBRARY_PATH LD_PRELOAD
exec "$here/lib/ld-linux-x86-64.so.2" "$here/bin/kosa8" bundle install "$here" "$@"
