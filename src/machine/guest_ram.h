/* guest_ram.h - reads and writes a paused guest's memory inside its QEMU process. */
#pragma once

#include <sys/types.h>

#include "machine/pages.h"

typedef struct {
    pid_t pid;
    uintptr_t address;
    uint64_t size;
} GuestRam;

/* Finds where process `pid` maps the RAM file. */
MUST_USE bool guest_ram_locate(pid_t pid, int ram_fd, uint64_t size, GuestRam *ret, GError **error);
MUST_USE bool guest_ram_write(const GuestRam *ram, const PageTable *pages, GError **error);

/* A little more than the guest has written, since it counts QEMU's own heap too. */
uint64_t guest_ram_written_size(const GuestRam *ram);

/* The pages that the guest has written since it mapped its RAM file. */
typedef struct RamCopy RamCopy;

/* Call before the pause: it gets the memory ready that the copy will need. */
RamCopy *ram_copy_prepare(const GuestRam *ram, GError **error);
void ram_copy_free(RamCopy *copy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RamCopy, ram_copy_free)

MUST_USE bool ram_copy_take(RamCopy *copy, GError **error);
/* Those that differ from `before`. The table borrows the copy's bytes. */
PageTable *ram_copy_changes(const RamCopy *copy, const PageTable *before);
