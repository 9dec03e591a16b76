/* hypervisor.h - this host's QEMU, its accelerator and its confinement. */
#pragma once

#include "base/confine.h"
#include "machine/depot.h"

/* Never changed once shared, and never freed while a machine uses it. */
typedef struct {
    Depot *depot;
    char *qemu, *stamp;
    char *version;
    int major_version;
    bool kvm;
    char *cpu;
    Confinement *confinement; /* for a restored machine with no share */
} Hypervisor;

Hypervisor *hypervisor_new(Depot *depot, bool kvm, GError **error);
void hypervisor_free(Hypervisor *hypervisor);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Hypervisor, hypervisor_free)

/* False once QEMU has been upgraded or removed. */
bool hypervisor_is_current(const Hypervisor *hypervisor);
const char *hypervisor_accelerator(const Hypervisor *hypervisor);

/* All that a saved machine is tied to: {qemu, accelerator, cpu, devices}. */
json_t *hypervisor_describe(const Hypervisor *hypervisor);
/* Fails with "snapshot.incompatible", naming what differs. */
MUST_USE bool hypervisor_can_restore(const Hypervisor *hypervisor, const Manifest *manifest,
                                     GError **error);

/* A fresh allow list for QEMU, which may also change the folder `share` if that is not NULL. */
Confinement *hypervisor_confine(const Hypervisor *hypervisor, const char *share);

/* The rate of the host's time stamp counter, which an emulated guest reads as its own. */
unsigned hypervisor_tsc_khz(void);
