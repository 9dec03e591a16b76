/* main.h - a sandbox's main process, which makes it a container: the machine runs while it does.
 *
 * The guest holds the process across a restore, so whichever machine serves the sandbox next, after
 * a rewind, a resume or a fork, the host takes it up again. docs/api.md describes the JSON. */
#pragma once

#include "sandbox/sandbox.h"

typedef struct MainProcess MainProcess;

/* Checks the "main" and "labels" of a create request, and lays them over a profile. */
MUST_USE bool main_amend_profile(json_t *profile, const json_t *args, GError **error);
MUST_USE bool main_check_labels(const json_t *labels, GError **error);

/* NULL if the profile has no main process. `frozen` says that the sandbox is suspended. */
MainProcess *main_new(const json_t *profile, const char *folder, bool frozen);
void main_free(MainProcess *main);
/* Its settings with its present state, or a JSON null. */
json_t *main_describe(Sandbox *sandbox);

/* The rest does nothing to a sandbox without one. These need the sandbox to be held. */

/* Whether it has never been started. */
bool main_is_new(const Sandbox *sandbox);
/* Starts it in the present machine, or takes up the one that is there. A failure is its exit. */
void main_follow(Sandbox *sandbox);
/* The machine is about to be stopped on purpose, which no restart policy may undo. */
void main_note_halt(Sandbox *sandbox);
/* Before and after its files go. The first is for any sandbox. */
void main_announce_removal(Sandbox *sandbox);
void main_note_removal(Sandbox *sandbox);
/* Gives the sandbox a machine if it has none, and sees that its main process runs. */
MUST_USE bool main_start(Sandbox *sandbox, bool disk_only, GError **error);

/* When the daemon starts: brings back, in the background, those whose restart policy says so. */
void main_revive_all(Engine *engine);

/* A container that does not run has a machine from the first to the second, to reach its files. */
MUST_USE bool main_borrow_machine(Sandbox *sandbox, GError **error);
void main_return_machine(Sandbox *sandbox);

Operation main_stop, main_restart, main_signal, main_pause, main_resize, main_update;
Operation sandbox_rename;
