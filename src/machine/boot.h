/* boot.h - the only place where a kernel boots. Every sandbox is a restore of what this saves. */
#pragma once

#include "base/fd.h"
#include "machine/hypervisor.h"

/* A machine whose guest answers, and has mounted neither of its disks. */
Manifest *boot_and_save(const Hypervisor *hypervisor, const Shape *shape, GError **error);

/* A digest of all that a boot depends on besides the shape. */
char *boot_fingerprint(const Hypervisor *hypervisor, GError **error);

/* With KVM if KOSA8_ACCEL says so or a trial boot works, and with emulation otherwise. */
Hypervisor *boot_choose_hypervisor(Depot *depot, GError **error);
