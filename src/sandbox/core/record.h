/* record.h - what is stored about a sandbox, apart from its network and ports. */
#pragma once

#include "machine/disk.h"
#include "sandbox/core/snapshot.h"

typedef enum {
    STATE_STOPPED,
    STATE_RUNNING,
    STATE_SUSPENDED,
} SandboxState;

/* Never changed once shared: a change is made to a copy, which is stored and then replaces it. */
typedef struct {
    char *id;                 /* 32 hex digits; also the guest's machine ID */
    int64_t created, expires; /* microseconds since 1970; 0 is never */
    char *parent;             /* the sandbox that it was forked from, or NULL */
    /* What a copy of the sandbox inherits:
     * {image, env, lineage, has_workspace, workspace?, live?, kit?, classification?,
     *  owner?, kit_signer?, rules?, ancestors?, remote_workspace?} */
    json_t *profile;
    SandboxState state;
    bool unapplied; /* while not running: whether it has, or may have, unapplied work */
    Shape shape;
    Layer *image;
    Disk *disk;
    Manifest *suspension;
    GPtrArray *checkpoints; /* of Snapshot, the oldest first */
    int64_t checkpoints_taken;
} Record;

/* With a new ID, and no disk yet. Takes `profile`. */
Record *record_new(json_t *profile);
Record *record_copy(const Record *record);
Record *record_ref(Record *record);
void record_unref(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_unref)

/* These take references of their own. A state other than suspended has no `suspension`. */
void record_set_machine(Record *record, const Shape *shape, Layer *image, Disk *disk);
void record_set_state(Record *record, SandboxState state, Manifest *suspension);

bool record_has_sealed_checkpoint(const Record *record);

json_t *record_to_json(const Record *record);
Record *record_from_json(const Depot *depot, const json_t *object, GError **error);

/* Marks a profile as caller_current()'s. What an agent makes joins the agent's lineage. */
void profile_mark_owner(json_t *profile);
/* Whether caller_current() may see a sandbox or snapshot with this profile. */
bool profile_is_visible(const json_t *profile);

const char *state_name(SandboxState state);

/* An object of variables, such as a profile's "env". NULL counts as empty. */
MUST_USE bool record_check_environment(const json_t *variables, GError **error);
