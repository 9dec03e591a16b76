/* habits.h - what a sandbox does unasked: doze when idle, wake on use, and take checkpoints. */
#pragma once

#include "sandbox/sandbox.h"

/* Guarded by the sandbox's `operation` lock. */
typedef struct {
    bool dozing;                    /* suspended for being idle, and still listening on its ports */
    bool changed;                   /* it has been at work since its last automatic checkpoint */
    Deadline worked, saved, looked; /* when it last was, on the same clock */
    int64_t machine_ns, guard_ns;   /* processor time at that look */
} Habits;

/* Checks "idle_ms", "checkpoint_interval_ms" and "checkpoint_before_exec" in a create request, and
 * lays them over a profile. */
MUST_USE bool habits_amend_profile(json_t *profile, const json_t *args, GError **error);
void habits_describe(Sandbox *sandbox, json_t *description);

/* As sandbox_channel(), but it counts as use, and so wakes a sandbox that dozes. */
Channel *habits_use(Sandbox *sandbox, GError **error);
/* The same, before a command that may do damage. */
Channel *habits_use_for_command(Sandbox *sandbox, GError **error);

/* For a held sandbox. Does nothing unless it dozes. */
MUST_USE bool habits_wake(Sandbox *sandbox, GError **error);

/* For the housekeeper. Returns when to call it again. */
Deadline habits_follow(Sandbox *sandbox);
/* For a held sandbox that is put to rest on purpose: it no longer wakes on use. */
void habits_stay_down(Sandbox *sandbox);
