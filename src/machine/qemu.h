/* qemu.h - one confined QEMU process, with its monitor, its disks and its guest's channel. */
#pragma once

#include "base/child.h"
#include "channel/channel.h"
#include "machine/block_graph.h"

typedef struct {
    Child *child;
    Qmp *qmp;
    BlockGraph *blocks;
    Channel *channel; /* NULL until qemu_connect() */
    int control_fd, errors_fd, console_fd, state_fd;
} Qemu;

typedef struct {
    const Hypervisor *hypervisor;
    Shape shape;
    int ram_fd, frames_fd;
    Layer *image;
    const Disk *disk;
    const char *share;
    const char *kernel, *initramfs; /* NULL to wait for qemu_load_state() instead of booting */
} QemuOptions;

Qemu *qemu_start(const QemuOptions *options, GError **error);
/* Kills it. */
void qemu_free(Qemu *qemu);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Qemu, qemu_free)

/* A closed socket says little. These add how QEMU ended, and what it and the kernel said last. */
char *qemu_last_words(const Qemu *qemu);
bool qemu_explain(const Qemu *qemu, GError **error);

/* Loads the CPUs and devices, and returns once the guest runs. */
MUST_USE bool qemu_load_state(Qemu *qemu, Layer *state, GError **error);
/* The CPUs and devices of a paused guest, without its memory. */
GBytes *qemu_save_state(Qemu *qemu, GError **error);

MUST_USE bool qemu_connect(Qemu *qemu, Deadline deadline, GError **error);
