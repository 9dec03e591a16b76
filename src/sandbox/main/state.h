/* state.h - the insides of MainProcess. Its lock comes after all the others. */
#pragma once

#include "channel/client_frame.h"
#include "channel/stream.h"
#include "sandbox/core/state.h"
#include "sandbox/main/main.h"

#define MAIN_STATUS_KILLED 137

typedef enum {
    MAIN_CREATED,
    MAIN_RUNNING,
    MAIN_RESTARTING,
    MAIN_EXITED,
} MainStatus;

/* The main process as one machine has it. The threads that watch it share this. */
typedef struct {
    Sandbox *sandbox;
    Channel *channel;
    ChannelStream *stream; /* NULL if it could not be started */
    int bell;              /* an eventfd: there is input, or room for output */
    int failure;           /* the status, if it could not be started */
} MainRun;

MainRun *main_run_ref(MainRun *run);
void main_run_unref(MainRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MainRun, main_run_unref)

/* A client that waits for the exit, and perhaps takes the output until then. */
typedef struct {
    int bell;
    bool wants_output, until_removed, finished;
    ByteQueue frames;
} MainListener;

struct MainProcess {
    json_t *settings; /* never changed, but for what `restart` overrides */
    char *folder;     /* for its state and its log */

    GMutex lock;
    GCond changed;
    MainStatus status;
    int exit_code;
    char *error;               /* why it could not be started, or NULL */
    int64_t started, finished; /* microseconds since 1970, or 0 */
    int64_t restarts, backoff_ms;
    json_t *restart; /* {policy, max?} */
    bool paused, removed;
    bool stay_down; /* a person stopped it */
    bool halted;    /* its machine was stopped beneath it */
    bool keep;      /* it is being restarted, so this exit does not remove it */
    uint64_t exits;
    unsigned borrowers;
    uint16_t rows, columns;

    MainRun *run; /* changed only while the sandbox is held; not a reference */
    ByteQueue input;
    bool input_ended;
    GPtrArray *listeners;

    const char *health; /* "starting", "healthy" or "unhealthy"; NULL without a check */
    int64_t failing_streak;
    json_t *probes;
};

MUST_USE bool main_check_restart(const json_t *restart, GError **error);
/* Holds a sandbox that must have a main process, after checking an operation's arguments. */
HeldSandbox *main_hold(Engine *engine, const char *name, const json_t *args, const Field *fields,
                       GError **error);
MUST_USE bool main_check_present(const Sandbox *sandbox, GError **error);
/* Stores its state. It takes the lock itself. */
void main_save(MainProcess *main);

/* These need the lock. */
void main_ring_listeners(MainProcess *main);
/* The exit frame, for one or for all who waited for it. `denied` may be NULL. */
void main_finish_listener(MainProcess *main, MainListener *listener, const json_t *denied);
void main_finish_listeners(MainProcess *main, const json_t *denied);

/* Starts the "argv" of `owner` with the main process's user, folder and variables. */
ChannelStream *main_start_command(MainRun *run, const json_t *owner, ChannelCommand command,
                                  GError **error);
/* Runs one of the guest's tools, and fails with what it said. */
MUST_USE bool main_run_tool(Channel *channel, const char *const *argv, GError **error);
/* Carries its input and output until it ends, or its machine does. */
void main_pump(MainRun *run);
/* Has a thread run its health check for as long as `run` is the present one. */
void main_watch_health(MainRun *run);
