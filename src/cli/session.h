/* session.h - the client's end of a stream route: a command or a tool running in a sandbox. */
#pragma once

#include "base/json.h"

typedef struct {
    const char *const *argv;
    const json_t *env; /* an object of strings, or NULL */
    const char *user, *workdir;
    const char *image; /* one that was pulled into the sandbox, to run in; or NULL */
    bool tty;
    bool no_input; /* leaves our standard input unread */
    bool detach;
    bool log;  /* `kosa8 logs` gets the output too */
    bool keep; /* it outlasts us, for session_attach() */
    int64_t timeout_ms;
} SessionCommand;

/* Runs a command on our own standard streams, passing on signals and the terminal's size.
 * *ret_status is what to exit with: the command's own, or 124, 126 or 127 after a message on
 * standard error. A failure is ours, such as a rewind under the command: exit with 125. */
MUST_USE bool session_run(const char *sandbox, const SessionCommand *command, int *ret_status,
                          GError **error);

/* The same, for the last command that was kept. Fails with "attach.not_found" if it has ended. */
MUST_USE bool session_attach(const char *sandbox, int *ret_status, GError **error);

/* The rest is for code that talks to the command itself. Every call blocks. */

typedef struct Session Session;

/* `route` follows the sandbox's path, such as "/exec" or "/files/read". */
Session *session_open(const char *sandbox, const char *route, const json_t *args, GError **error);
/* Hangs up on the command if it still runs. */
void session_free(Session *session);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Session, session_free)

/* Makes a call that waits in another thread fail, and hangs up on the command. */
void session_cancel(Session *session);

/* Fails with "exec.failed", quoting standard error, if the command ends badly first. Up to 4 MiB
 * of output is held meanwhile; more is an error. */
MUST_USE bool session_write(Session *session, const void *bytes, size_t size, GError **error);
MUST_USE bool session_close_input(Session *session, GError **error);
/* At least one byte of standard output, 0 once the command has ended, or -1. */
MUST_USE ssize_t session_read(Session *session, void *bytes, size_t capacity, GError **error);
/* Waits for the end, dropping any output that is left. Fails only if the failure is ours. */
MUST_USE bool session_finish(Session *session, int *ret_status, GError **error);
/* The same, but any status other than 0 fails with "exec.failed", quoting standard error. */
MUST_USE bool session_succeed(Session *session, GError **error);
/* The last 16 KiB of standard error so far. The guest wrote it: escape it before showing it. */
const char *session_errors(const Session *session);
