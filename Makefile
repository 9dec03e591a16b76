# `make` builds the programs into build/bin and what they need into build/share/kosa8.
SHARE := build/share/kosa8
KERNEL := build/kernel/$(shell echo '$(KOSA8_KERNEL)' | cksum | cut -d' ' -f1).stamp
ISOLATED := /usr/bin/python3 -I tests/e2e/harness/isolate.py /usr/bin/python3
PYTEST := $(ISOLATED) -m pytest
E2E := $(PYTEST) -m 'not soak and not agents'
SOAK := $(PYTEST) -m soak
PREFIX := /usr/local
FUZZ_SECONDS := 60
TOOLS := $(notdir $(wildcard scripts/test-tools/*))

.PHONY: all deps test-deps programs assets tools sdk demo lint-deps lint unit fuzz \
	e2e-ready e2e test test-quick test-agents test-asan test-tsan test-kvm test-old-kernel \
	test-debian13 soak bench install deb bundle clean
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
	$(SHARE)/initramfs.cpio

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

tools: all
	scripts/compile.sh build/obj tools
	scripts/place-programs.sh

sdk: build/sdk

build/sdk: scripts/sdk.sh $(shell find sdk -type f)
	scripts/deps.sh sdk
	scripts/sdk.sh

install: all
	scripts/install.sh '$(PREFIX)' '$(DESTDIR)'

deb: all
	scripts/deps.sh deb
	scripts/deb.sh

bundle: all
	scripts/deps.sh bundle
	/usr/bin/python3 -B scripts/bundle/make.py build '$(KEY)' $(KITS)

demo: all
	scripts/demo.sh

lint-deps:
	scripts/deps.sh build lint

lint: lint-deps
	scripts/lint.sh $(ARGS)

unit: test-deps
	scripts/unit.sh $(ARGS)

.PHONY: coverage
coverage: test-deps
	scripts/deps.sh coverage
	scripts/coverage.sh $(ARGS)

fuzz: deps
	scripts/deps.sh fuzz
	scripts/fuzz.sh $(FUZZ_SECONDS) $(ARGS)

# Kits are fetched first, since the tests have no route to a registry.
e2e-ready: test-deps tools sdk
	build/bin/kosa8 kit fetch claude

e2e: e2e-ready
	$(E2E) $(ARGS)

test: lint-deps e2e-ready
	scripts/side-by-side.sh 'scripts/lint.sh && scripts/unit.sh' "$(E2E)" \
		"scripts/test-kvm.sh --short && $(E2E)"

test-quick: test-deps unit tools
	$(PYTEST) -m quick $(ARGS)

test-agents: test-deps tools
	build/bin/kosa8 kit fetch kits/*.yaml
	$(PYTEST) -m agents $(ARGS)

test-asan test-tsan: e2e-ready
	scripts/test-sanitized.sh $(@:test-%=%) $(ARGS)

test-kvm: test-deps tools
	scripts/test-kvm.sh $(ARGS)

test-old-kernel: test-deps tools
	scripts/test-old-kernel.sh $(ARGS)

test-debian13: all
	scripts/test-debian13.sh $(ARGS)

soak: test-deps tools sdk
	scripts/deps.sh bundle deb soak
	scripts/test-tools.sh $(TOOLS)
	build/bin/kosa8 kit fetch gemini # for its Bun, on which npm's MCP servers run
	$(if $(ARGS),$(SOAK) $(ARGS),scripts/side-by-side.sh '$(SOAK)' '$(SOAK)')

bench: test-deps tools
	scripts/deps.sh bench
	scripts/test-tools.sh docker
	$(ISOLATED) -m bench $(ARGS)

clean:
	rm -rf build
