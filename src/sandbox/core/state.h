/* state.h - the insides of Engine and Sandbox, for the code that changes them.
 *
 * Locks are taken in this order: a sandbox's `operation`, the engine's `lock`, a sandbox's `lock`.
 */
#pragma once

#include "audit/keeper.h"
#include "govern/caller.h"
#include "govern/governor.h"
#include "image/catalog.h"
#include "machine/template.h"
#include "sandbox/core/record.h"
#include "sandbox/core/spares.h"
#include "sandbox/lan/roster.h"
#include "sandbox/lifecycle/habits.h"
#include "sandbox/main/main.h"
#include "sandbox/ports.h"
#include "sandbox/sandbox.h"
#include "sandbox/workspace/seeds.h"

#define SANDBOX_KIND "sandbox"
#define SNAPSHOT_KIND "snapshot"

typedef struct Volumes Volumes;

struct Engine {
    char *home;
    AuditLog *audit;
    AuditKeeper *keeper;
    Depot *depot;
    Governor *governor;
    Images *images;
    Volumes *volumes;
    Templates *templates;
    Seeds *seeds;
    Admission *admission;
    Spares *spares;
    Roster *roster;
    int bell; /* an eventfd that wakes the housekeeper */

    GMutex hypervisor_lock;
    Hypervisor *hypervisor; /* NULL until a machine needs it; read it atomically */
    GSList *retired_hypervisors;

    GMutex lock; /* guards all below */
    GTree *sandboxes;
    GHashTable *reserved; /* the names of sandboxes being made */
    GTree *snapshots;
    bool closing;
};

struct Sandbox {
    Engine *engine;
    char *name, *folder;
    Network *network;
    Ports *ports;
    MainProcess *main;    /* NULL unless it is a container */
    GSList *former_names; /* kept, since other threads may be reading one */

    GMutex operation; /* held throughout each change to the machine or the record */
    Instance *instance;
    Habits habits;
    bool untouched; /* it is its image's template still, and nothing has been run in it */
    char wanted_seed[DIGEST_HEX_LENGTH + 1];

    GMutex lock; /* with `operation`, guards changes to all below; either allows reading */
    Record *record;
    bool stored; /* false until it is published, and again once removed */
    Channel *channel;
    pid_t pid;

    _Atomic Deadline next_expiry_try; /* DEADLINE_NEVER while one is under way */
};

/* The one for the QEMU that is installed now. The first call may try a boot. */
const Hypervisor *engine_hypervisor(Engine *engine, GError **error);
/* Has the housekeeper look again at machines, deadlines and unused layers. */
void engine_ring(Engine *engine);
/* Removes unused layers now, and returns their size. */
uint64_t engine_collect(Engine *engine);
/* Of Sandbox, by name. */
GPtrArray *engine_sandboxes(Engine *engine);
/* Of Snapshot, by name. */
GPtrArray *engine_snapshots(Engine *engine);
/* Those that caller_current() may see. Finding one by name keeps to them too. */
GPtrArray *engine_visible_sandboxes(Engine *engine);
GPtrArray *engine_visible_snapshots(Engine *engine);
Snapshot *engine_find_snapshot(Engine *engine, const char *name, GError **error);
/* Each passes unless this thread's approval was for another of that name: see identity.h. */
MUST_USE bool snapshot_check_pin(const Snapshot *snapshot, GError **error);
MUST_USE bool image_check_pin(const Image *image, const char *name, GError **error);
/* Logs what kosa8 does by itself. Takes `detail`, which may be NULL. */
bool engine_log(Engine *engine, const char *action, const char *target, const char *status,
                json_t *detail, GError **error);

/* Known to nobody yet. Takes a reference to `record`. */
Sandbox *sandbox_new(Engine *engine, const char *name, Record *record, const json_t *network,
                     const json_t *ports, GError **error);
Record *sandbox_record(Sandbox *sandbox);
bool sandbox_is_visible(Sandbox *sandbox);
/* What is stored for it, with `record` in place of its own. */
json_t *sandbox_to_json(Sandbox *sandbox, const Record *record);
json_t *sandbox_describe(Sandbox *sandbox);

/* A sandbox whose `operation` lock is held. */
typedef Sandbox HeldSandbox;

HeldSandbox *sandbox_hold(Engine *engine, const char *name, GError **error);
/* The same, after checking an operation's arguments. */
HeldSandbox *sandbox_hold_for(Engine *engine, const char *name, const json_t *args,
                              const Field *fields, GError **error);
/* NULL if it has been removed or, unless `wait`, is busy. It works while the engine closes. */
HeldSandbox *sandbox_hold_handle(Sandbox *sandbox, bool wait);
void sandbox_release(HeldSandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HeldSandbox, sandbox_release)

/* Stores `record`, and only then makes it the sandbox's. Until published, it stores nothing. */
MUST_USE bool sandbox_update(HeldSandbox *sandbox, Record *record, GError **error);
/* Makes `instance` (or NULL) the one that serves it, and ends the one before, whose clients are
 * told `reason`. */
void sandbox_set_instance(HeldSandbox *sandbox, Instance *instance, const char *reason);
MUST_USE bool sandbox_check_running(const HeldSandbox *sandbox, GError **error);

/* Adds a line to the "notices" of a result, for the user to read. */
void add_notice(json_t *result, const char *format, ...) G_GNUC_PRINTF(2, 3);
