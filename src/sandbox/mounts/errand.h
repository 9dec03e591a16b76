/* errand.h - guestd's tools, run for the daemon itself with much input or output. */
#pragma once

#include "image/work.h"
#include "sandbox/core/state.h"

typedef struct {
    const char *const *argv;
    /* Optional: writes all of the tool's input. */
    bool (*feed)(void *context, WorkSink *sink, void *sink_context, GError **error);
    void *context;
} Errand;

/* Any status but 0 fails: with "guest.not_found", "guest.conflict" or else "guest.failed". */
MUST_USE bool errand_run(Channel *channel, const Errand *errand, GError **error);

/* A passing machine with a record's shape and image, on `disk`, with no network, ports or mounts.
 */
Instance *errand_start_machine(Engine *engine, const Record *record, Disk *disk,
                               const char *hostname, const char *machine_id, GError **error);

/* Stores a tool's output, compressed and unread. If the sandbox is not running, the tool runs in a
 * passing machine on its disk. */
Layer *errand_fetch(HeldSandbox *sandbox, const char *const *argv, GError **error);
