/* power.h - gives a sandbox a machine, and takes it away. A failure changes nothing. */
#pragma once

#include "sandbox/core/state.h"

typedef struct {
    /* The machine and disk to restore, or NULL to start afresh on the sandbox's own disk. */
    Manifest *saved;
    bool disk_only;   /* start afresh on the disk of `saved` */
    bool is_template; /* so spares of it are worth making */
    bool idle;        /* only to reach a container's files: no main process, and no ports */
    bool many;        /* see RestoreOptions */

    const Snapshot *snapshot; /* that `saved` belongs to, if any */
    const char *reason;       /* what the clients of a replaced machine are told */
} PowerOn;

/* `record` is a copy for this to complete and store. A machine that was running is let go only once
 * the new one answers. */
MUST_USE bool power_on(HeldSandbox *sandbox, Record *record, const PowerOn *how, GError **error);

MUST_USE bool power_stop(HeldSandbox *sandbox, GError **error);
MUST_USE bool power_suspend(HeldSandbox *sandbox, GError **error);
MUST_USE bool power_remove(HeldSandbox *sandbox, GError **error);
/* The same, but it overwrites what it removes, and says so in `result`. */
MUST_USE bool power_wipe(HeldSandbox *sandbox, json_t *result, GError **error);
/* Ends its machine and removes its files. Its record must be gone already, or never stored. */
void power_erase(HeldSandbox *sandbox);

/* Finishes what a crash may have cut short after power_on() stored its record. */
void power_settle_files(const Sandbox *sandbox);

/* Saves the machine of a running sandbox, and notes its disk in `record`, a copy to be stored. */
Manifest *power_capture(HeldSandbox *sandbox, Record *record, Capture *capture, GError **error);

/* True also if the guest does not say. */
bool power_has_unapplied_work(HeldSandbox *sandbox);
