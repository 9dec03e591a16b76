/* machine.h - a running machine, restored from a manifest and able to save another.
 *
 * One thread at a time may use it; its channel has no such limit. */
#pragma once

#include "channel/channel.h"
#include "machine/disk.h"
#include "machine/hypervisor.h"

typedef struct Machine Machine;

typedef struct {
    const Hypervisor *hypervisor;
    const Manifest *saved; /* gives the shape, the devices and the memory */
    Layer *image;
    Disk *disk;
    int frames_fd;
    const char *share; /* a host folder for the share device, or NULL */
    bool many;         /* others are restored from the same memory, so share all of it */
} RestoreOptions;

/* Returns once the guest answers. Its workload stays as it was saved, frozen as a rule. */
Machine *machine_restore(const RestoreOptions *options, GError **error);
/* Ends the machine at once. Its disk stays. */
void machine_free(Machine *machine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Machine, machine_free)

/* All borrowed. A capture replaces the disk. */
Channel *machine_channel(const Machine *machine);
Disk *machine_disk(const Machine *machine);
const Hypervisor *machine_hypervisor(const Machine *machine);
pid_t machine_pid(const Machine *machine);

/* The memory layers that it holds, which no record need name: a fork's, for one. A new chain. */
Chain *machine_memory_layers(const Machine *machine);

/* The kernel's first 64 KiB of messages since the restore. They are hostile, but valid UTF-8. */
char *machine_console(const Machine *machine);
/* For a machine that has ended by itself: one escaped line about why, or an error made of it. */
char *machine_last_words(const Machine *machine);
void machine_explain(const Machine *machine, GError **error);

/* Stops and starts the guest's CPUs and clocks. */
bool machine_pause(Machine *machine, GError **error);
bool machine_unpause(Machine *machine, GError **error);

typedef struct {
    bool sync;        /* flush the guest's files first, so that the disk alone holds them all */
    bool stay_paused; /* after success, until machine_continue() */
    bool encrypt;     /* the new layers */
    int64_t pause_us; /* a result */
} Capture;

typedef struct {
    uint64_t memory, disk;
} CaptureCost;

/* The most that a capture would take now. */
CaptureCost machine_capture_cost(const Machine *machine);

/* Saves memory and disk within one pause. After a failure the machine runs on. */
Manifest *machine_capture(Machine *machine, Capture *capture, GError **error);
void machine_continue(Machine *machine);
