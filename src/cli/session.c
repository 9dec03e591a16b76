/* The blocking calls, for code that talks to a command itself. */
#include "cli/session.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "cli/session/link.h"

#define MAX_HELD_OUTPUT ((size_t)4 * 1024 * 1024)
#define MAX_KEPT_ERRORS ((size_t)16 * 1024)

struct Session {
    SessionLink link;
    ByteQueue output;
    GString *errors;
    bool input_closed;
};

Session *session_open(const char *sandbox, const char *route, const json_t *args, GError **error)
{
    g_autoptr(Session) session = g_new0(Session, 1);
    session->errors = g_string_new(NULL);
    return session_link_open(&session->link, sandbox, route, args, error)
               ? g_steal_pointer(&session)
               : NULL;
}

void session_free(Session *session)
{
    if (!session)
        return;
    session_link_clear(&session->link);
    byte_queue_clear(&session->output);
    g_string_free(session->errors, true);
    g_free(session);
}

void session_cancel(Session *session)
{
    shutdown(session->link.fd, SHUT_RDWR);
}

static void keep_errors(Session *session, Reader bytes)
{
    for (uint8_t byte; reader_u8(&bytes, &byte);)
        g_string_append_c(session->errors, byte ? (char)byte : ' ');
    if (session->errors->len > MAX_KEPT_ERRORS)
        g_string_erase(session->errors, 0, (gssize)(session->errors->len - MAX_KEPT_ERRORS));
}

/* Sends and receives a little, waiting only if there was nothing to do. */
static bool exchange(Session *session, GError **error)
{
    SessionLink *link = &session->link;
    size_t unsent = link->outbox.size, untaken = link->untaken;
    ClientFrame frame;
    session_link_flush(link);
    if (!session_link_next(link, &frame, error))
        return false;

    if (frame.type == CLIENT_FRAME_STDOUT)
        byte_queue_add(&session->output, frame.payload.at, frame.payload.left);
    else if (frame.type == CLIENT_FRAME_STDERR)
        keep_errors(session, frame.payload);
    else if (!link->exit && link->outbox.size == unsent && link->untaken == untaken &&
             !fd_wait(link->fd, unsent ? POLLIN | POLLOUT : POLLIN, DEADLINE_NEVER))
        return fail_errno(error, "waiting for the daemon");

    return session->output.size <= MAX_HELD_OUTPUT ||
           fail(error, "exec.too_large", "the command wrote too much before it read its input");
}

static bool check_success(const Session *session, GError **error)
{
    const json_t *exit = session->link.exit;
    int status;
    if (!session_link_status(&session->link, &status, error))
        return false;
    if (status == 0)
        return true;

    const char *cause = json_get_string(json_object_get(exit, "error"), "message");
    g_autofree char *text = g_strstrip(g_strdup(cause ? cause : session->errors->str));
    if (*text)
        return fail(error, "exec.failed", "%s", text);
    return fail(error, "exec.failed", "the command in the sandbox ended with status %d", status);
}

static bool send_all(Session *session, GError **error)
{
    while (session->link.outbox.size && !session->link.exit)
        if (!exchange(session, error))
            return false;
    return true;
}

bool session_write(Session *session, const void *bytes, size_t size, GError **error)
{
    SessionLink *link = &session->link;
    for (Reader rest = reader_of(bytes, size), part; rest.left && !link->exit;) {
        if (reader_take(&rest, MIN(rest.left, session_link_room(link)), &part) && part.left)
            session_link_put_input(link, part.at, part.left);
        if (!exchange(session, error) || !send_all(session, error))
            return false;
    }
    return !link->exit || check_success(session, error);
}

bool session_close_input(Session *session, GError **error)
{
    if (!session->input_closed)
        session_link_put_input(&session->link, NULL, 0);
    session->input_closed = true;
    return send_all(session, error);
}

ssize_t session_read(Session *session, void *bytes, size_t capacity, GError **error)
{
    while (session->output.size == 0 && !session->link.exit)
        if (!exchange(session, error))
            return -1;
    int status;
    if (session->output.size == 0 && !session_link_status(&session->link, &status, error))
        return -1;
    return (ssize_t)byte_queue_take(&session->output, bytes, capacity);
}

bool session_finish(Session *session, int *ret_status, GError **error)
{
    while (!session->link.exit) {
        byte_queue_drop(&session->output, session->output.size);
        if (!exchange(session, error))
            return false;
    }
    return session_link_status(&session->link, ret_status, error);
}

bool session_succeed(Session *session, GError **error)
{
    int status;
    return session_finish(session, &status, error) && check_success(session, error);
}

const char *session_errors(const Session *session)
{
    return session->errors->str;
}
