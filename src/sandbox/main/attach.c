#include "sandbox/main/attach.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/lock.h"
#include "sandbox/main/state.h"
#include "sandbox/output_file.h"

struct Attachment {
    Sandbox *sandbox;
    MainListener listener;
    OutputCursor *log;
    bool sends_input, closes_input;
    ByteQueue from_client, to_client;
};

static const struct {
    const char *name;
    Field fields[3];
} kinds[] = {
    { "attach", { { "stdin", FIELD_BOOLEAN }, { "close_stdin", FIELD_BOOLEAN } } },
    { "wait", { { "until", FIELD_STRING } } },
    { "log", { { "follow", FIELD_BOOLEAN }, { "tail", FIELD_INTEGER } } },
};

static bool check_args(const char *kind, const json_t *args, GError **error)
{
    static const char *const conditions[] = { "not-running", "next-exit", "removed", NULL };
    const char *until = json_get_string(args, "until");
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(kind, kinds[i].name) && !json_check_fields(args, kinds[i].fields, error))
            return false;
    return !until || g_strv_contains(conditions, until) ||
           fail(error, "request.invalid",
                "cannot wait until '%.80s'\nChoose not-running, next-exit or removed.", until);
}

Attachment *attachment_new(Sandbox *sandbox, const char *kind, const json_t *args, GError **error)
{
    if (!check_args(kind, args, error) || !main_check_present(sandbox, error))
        return NULL;
    MainProcess *main = sandbox->main;
    const char *until = json_get_string(args, "until");
    bool is_log = g_str_equal(kind, "log");
    g_autoptr(Attachment) attachment = g_new(Attachment, 1);
    *attachment = (Attachment){
        .sandbox = sandbox_ref(sandbox),
        .listener = { .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                      .wants_output = g_str_equal(kind, "attach"),
                      .until_removed = g_strcmp0(until, "removed") == 0 },
        .sends_input = json_get_bool(args, "stdin") && json_get_bool(main->settings, "stdin"),
        .closes_input = json_get_bool(args, "close_stdin"),
    };
    if (attachment->listener.bell < 0)
        return fail_errno_null(error, "cannot follow the main process");
    if (is_log && !(attachment->log =
                        output_cursor_new(main->folder, json_get_integer(args, "tail", -1), error)))
        return NULL;

    LOCK_SCOPE(&main->lock);
    bool needs_a_run =
        !attachment->listener.wants_output && (!until || g_str_equal(until, "not-running"));
    if (main->removed || (needs_a_run && main->status != MAIN_RUNNING) ||
        (is_log && !json_get_bool(args, "follow")))
        main_finish_listener(main, &attachment->listener, NULL);
    g_ptr_array_add(main->listeners, &attachment->listener);
    return g_steal_pointer(&attachment);
}

/* Needs the lock. */
static void ring_pump(const MainProcess *main)
{
    if (main->run)
        eventfd_write(main->run->bell, 1);
}

/* Needs the lock. A terminal's input never ends, so that a person can leave and come back. */
static void end_input(Attachment *attachment)
{
    MainProcess *main = attachment->sandbox->main;
    main->input_ended |= attachment->sends_input && attachment->closes_input &&
                         !attachment->listener.finished && !json_get_bool(main->settings, "tty");
    attachment->sends_input = false;
}

void attachment_free(Attachment *attachment)
{
    MainProcess *main = attachment->sandbox->main;
    g_mutex_lock(&main->lock);
    if (main->run)
        end_input(attachment);
    g_ptr_array_remove_fast(main->listeners, &attachment->listener);
    ring_pump(main);
    g_mutex_unlock(&main->lock);

    fd_close(&attachment->listener.bell);
    byte_queue_clear(&attachment->listener.frames);
    byte_queue_clear(&attachment->from_client);
    byte_queue_clear(&attachment->to_client);
    output_cursor_free(attachment->log);
    sandbox_unref(attachment->sandbox);
    g_free(attachment);
}

static bool take_input(Attachment *attachment, int client)
{
    uint8_t part[CLIENT_FRAME_MAX_PAYLOAD];
    ssize_t size = recv(client, part, sizeof part, MSG_DONTWAIT);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR;
    byte_queue_add(&attachment->from_client, part, (size_t)size);

    MainProcess *main = attachment->sandbox->main;
    LOCK_SCOPE(&main->lock);
    ClientFrame frame;
    ClientFrameState state;
    bool ended = size == 0;
    while ((state = client_frame_take(&attachment->from_client, &frame)) == CLIENT_FRAME_WHOLE) {
        if (frame.type != CLIENT_FRAME_STDIN)
            return false;
        ended |= frame.payload.left == 0;
        if (!main->input_ended && !attachment->listener.finished)
            byte_queue_add(&main->input, frame.payload.at, frame.payload.left);
    }
    if (ended)
        end_input(attachment);
    ring_pump(main);
    return state == CLIENT_FRAME_PARTIAL;
}

/* Fills the empty `to_client`. Returns whether that is the last of it. */
static bool gather_output(Attachment *attachment)
{
    MainProcess *main = attachment->sandbox->main;
    g_mutex_lock(&main->lock);
    bool finished = attachment->listener.finished;
    g_mutex_unlock(&main->lock);

    uint8_t part[CLIENT_FRAME_MAX_PAYLOAD];
    ssize_t size =
        attachment->log ? output_cursor_read(attachment->log, part, sizeof part, NULL) : 0;
    if (size > 0)
        client_frame_put(&attachment->to_client, CLIENT_FRAME_STDOUT, part, (size_t)size);
    if (size > 0 || (attachment->log && !finished))
        return false;

    LOCK_SCOPE(&main->lock);
    if (attachment->listener.frames.size == 0)
        return false;
    byte_queue_clear(&attachment->to_client);
    attachment->to_client = attachment->listener.frames;
    attachment->listener.frames = (ByteQueue){ 0 };
    ring_pump(main);
    return attachment->listener.finished;
}

static bool wants_input(Attachment *attachment)
{
    MainProcess *main = attachment->sandbox->main;
    LOCK_SCOPE(&main->lock);
    return attachment->sends_input && main->input.size < CLIENT_INPUT_WINDOW;
}

void attachment_serve(Attachment *attachment, int client)
{
    ByteQueue *unsent = &attachment->to_client;
    for (bool last = false; !last || unsent->size;) {
        eventfd_t rings;
        eventfd_read(attachment->listener.bell, &rings);
        if (unsent->size == 0)
            last = gather_output(attachment);
        bool watch_log = attachment->log && unsent->size == 0;
        struct pollfd fds[] = {
            { client, (wants_input(attachment) ? POLLIN : 0) | (unsent->size ? POLLOUT : 0) },
            { attachment->listener.bell, POLLIN },
            { watch_log ? output_cursor_fd(attachment->log) : -1, POLLIN },
        };
        if (poll(fds, G_N_ELEMENTS(fds), -1) <= 0)
            continue;
        if ((fds[0].revents & POLLIN) ? !take_input(attachment, client)
                                      : (fds[0].revents & (POLLHUP | POLLERR)))
            return;
        Reader output = byte_queue_view(unsent);
        ssize_t sent =
            output.left ? send(client, output.at, output.left, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return;
        byte_queue_drop(unsent, (size_t)MAX(sent, 0));
    }
}
