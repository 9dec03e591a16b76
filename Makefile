# `make` builds the programs into build/bin and what they need into build/share/kosa8.
SHARE := build/share/kosa8
KERNEL := build/kernel/$(shell echo '$(KOSA8_KERNEL)' | cksum | cut -d' ' -f1).stamp

ISOLATED := /usr/bin/python3 -I tests/e2e/harness/isolate.py /usr/bin/python3
PYTEST := $(ISOLATED) -m pytest

.PHONY: all deps test-deps programs assets e2e soak bench clean
.NOTPARALLEL:
.DELETE_ON_ERROR:
MAKEFLAGS += --no-builtin-rules --no-print-directory --silent

all: programs assets

deps:
	scripts/deps.sh build

programs: deps
	scripts/compile.sh build/obj programs
	scripts/place-programs.sh

assets: $(KERNEL) $(SHARE)/images/busybox.squashfs $(SHARE)/images/base.squashfs \
	$(if $(wildcard src/guest/main.c),$(SHARE)/initramfs.cpio)

$(KERNEL): scripts/guest/kernel.sh $(wildcard $(KOSA8_KERNEL)) | deps
	rm -rf build/kernel
	$< build/kernel
	mkdir -p $(SHARE)
	mv -f build/kernel/vmlinux $(SHARE)/vmlinux
	touch $@

$(SHARE)/kosa8-guestd: programs ;

$(SHARE)/initramfs.cpio: scripts/guest/initramfs.sh $(SHARE)/kosa8-guestd $(KERNEL)
	$< $(SHARE)/kosa8-guestd build/kernel/modules $@

$(SHARE)/images/%.squashfs: scripts/guest/%.sh | deps
	$< $@

test-deps:
	scripts/deps.sh build test

e2e: test-deps all
	$(PYTEST) -m 'not soak and not agents' $(ARGS)

soak: test-deps all
	$(PYTEST) -m soak $(ARGS)

bench: test-deps all
	scripts/deps.sh bench
	$(ISOLATED) -m bench $(ARGS)

clean:
	rm -rf build
