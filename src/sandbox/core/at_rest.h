/* at_rest.h - which of a sandbox's files are encrypted. See docs/at-rest.md. */
#pragma once

#include "sandbox/core/state.h"

/* Marks a profile "encrypted" if `asked` or if the policy says so; nothing ever unmarks it. If it
 * is marked, the master key must be at hand. */
MUST_USE bool at_rest_settle(Engine *engine, json_t *profile, bool asked, GError **error);
bool at_rest_encrypts(const json_t *profile);
/* The one to make its layers in. */
const Depot *at_rest_depot(const Engine *engine, const json_t *profile);

/* New chains: all that each names but its image; and those of `layers` that are no part of a
 * template or an image, each once. */
Chain *at_rest_sandbox_layers(const HeldSandbox *sandbox, const Record *record);
Chain *at_rest_snapshot_layers(const Snapshot *snapshot);
Chain *at_rest_private_layers(Engine *engine, const Chain *layers);

/* Encrypts the private ones that are still plain. */
MUST_USE bool at_rest_encrypt(Engine *engine, const Chain *layers, GError **error);
/* If it is marked, the same for all that its machine, `record` and `saved` (optional) hold. */
MUST_USE bool at_rest_catch_up(const HeldSandbox *sandbox, const Record *record,
                               const Manifest *saved, GError **error);
/* Turns the disk files of a marked sandbox, whose machine has ended, into encrypted layers. */
MUST_USE bool at_rest_put_disk_away(HeldSandbox *sandbox, GError **error);

/* disk_tidy() and disk_remove(), which shred if `record` is marked. */
void at_rest_tidy_disk(const Engine *engine, const Record *record);
void at_rest_remove_disk(const Engine *engine, const Record *record, const Disk *disk);

/* Whether the policy wants each named snapshot sealed. */
bool at_rest_requires_seals(Engine *engine);
/* Before restoring a named snapshot: its seal holds, and it has one if it must. */
MUST_USE bool at_rest_check_snapshot(Engine *engine, const Snapshot *snapshot, GError **error);
