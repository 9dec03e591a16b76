#include "audit/keeper/sink.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "audit/keeper/batch.h"
#include "audit/keeper/cursor.h"
#include "base/child.h"
#include "base/lock.h"
#include "base/paths.h"
#include "base/text.h"

#define GATHER_MS 500
#define FIRST_RETRY_MS 1000
#define LAST_RETRY_MS 30000
/* Above the helper's own limit, so that it can say what it was waiting for. */
#define SEND_MS 70000
#define WIND_DOWN_MS 3000

struct Sink {
    const Charge *charge;
    const json_t *settings;
    Chore *chore;
    int bell;
    _Atomic Deadline last_call; /* DEADLINE_NEVER until it winds down */

    /* Only its own thread touches these. */
    bool has_cursor, is_failing;
    Cursor cursor;
    Deadline checkpoint_due;

    GMutex lock;
    Cursor confirmed;
    char *problem;
};

static bool send_batch(Sink *sink, Chore *chore, const GString *batch, GError **error)
{
    auto_fd input = memfd_create("batch", MFD_CLOEXEC);
    auto_fd complaints = child_capture_new();
    if (input < 0 || complaints < 0 ||
        !fd_write_all(input, batch->str, batch->len, DEADLINE_NEVER) ||
        lseek(input, 0, SEEK_SET) < 0)
        return fail_errno(error, "cannot hold a batch of entries");

    g_autofree char *program = paths_program("kosa8-forward");
    g_autofree char *settings = json_canonical(sink->settings);
    g_autofree char *assignment = g_strconcat("KOSA8_SINK=", settings, NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_auto(GStrv) inherited = g_get_environ();
    g_strv_builder_add(builder, assignment);
    g_strv_builder_addv(builder, (const char **)inherited);
    g_auto(GStrv) environment = g_strv_builder_end(builder);
    const int fds[] = { input, -1, complaints };
    g_autoptr(Child) child =
        child_start(&(ChildOptions){ .argv = (const char *[]){ program, NULL },
                                     .environment = (const char *const *)environment,
                                     .fds = fds,
                                     .fd_count = G_N_ELEMENTS(fds) },
                    error);
    if (!child)
        return false;
    bool running = chore_wait(chore, child_exit_fd(child), deadline_in(SEND_MS));
    int status = child_wait(child, running ? deadline_in(0) : sink->last_call);
    if (status == 0)
        return true;
    g_autofree char *said = child_capture_text(complaints);
    g_autofree char *shown = text_escape(g_strstrip(said), -1);
    return fail(error, "sink.failed", "%.500s",
                status < 0 ? "it did not answer in time"
                : *shown   ? shown
                           : "kosa8-forward ended without saying why");
}

/* Sends one batch. A checkpoint follows the last entry that it covers. *ret_aside says why there
 * was none, if one was due: entries are sent even so. */
static bool deliver(Sink *sink, Chore *chore, bool *ret_more, GError **ret_aside, GError **error)
{
    const Charge *charge = sink->charge;
    bool is_due = deadline_left(sink->checkpoint_due) == 0 || sink->last_call != DEADLINE_NEVER;
    g_autoptr(json_t) checkpoint =
        is_due ? notary_checkpoint(charge->notary, charge->retention_ms, ret_aside) : NULL;
    if (is_due && !checkpoint)
        sink->checkpoint_due = deadline_in(charge->checkpoint_ms);
    g_autoptr(AuditView) view = audit_view_open(charge->folder, error);
    if (!view)
        return false;
    if (!sink->has_cursor) {
        LOCK_SCOPE(&sink->lock);
        sink->confirmed = sink->cursor = cursor_load(view, sink->settings);
        sink->has_cursor = true;
    }

    uint64_t last = (uint64_t)json_get_integer(checkpoint, "size", (int64_t)view->tip.sequence);
    Cursor next = { audit_view_resume(view, &sink->cursor.position), sink->cursor.checkpointed };
    g_autoptr(GString) batch = g_string_new(NULL);
    if (!batch_add_entries(batch, sink->settings, view, &next.position, last, error))
        return false;
    if (checkpoint && next.position.sequence == last && last > next.checkpointed) {
        batch_add_checkpoint(batch, sink->settings, checkpoint);
        next.checkpointed = last;
    }
    if (batch->len > 0 && (!send_batch(sink, chore, batch, error) ||
                           !cursor_store(view, sink->settings, &next, error)))
        return false;
    if (next.checkpointed > sink->cursor.checkpointed)
        sink->checkpoint_due = deadline_in(charge->checkpoint_ms);
    sink->cursor = next;
    *ret_more = next.position.sequence < view->tip.sequence;
    return true;
}

/* The log hears once when a sink fails, and once when it works again. */
static void report(Sink *sink, const GError *failure, const GError *aside)
{
    const char *name = json_get_string(sink->settings, "name");
    g_mutex_lock(&sink->lock);
    sink->confirmed = sink->cursor;
    g_free(sink->problem);
    sink->problem = failure || aside ? error_cause(failure ? failure : aside) : NULL;
    g_mutex_unlock(&sink->lock);
    if (aside)
        g_message("sink %s gets no checkpoint: %s", name, aside->message);

    if (sink->is_failing == (failure != NULL))
        return;
    sink->is_failing = failure != NULL;
    g_message("sink %s: %s", name, failure ? failure->message : "working again");
    audit_log_note(
        sink->charge->log, "audit.forward", NULL, failure ? "failed" : "ok",
        json_pack("{ss sI}", "sink", name, "delivered", (json_int_t)sink->cursor.position.sequence),
        NULL);
}

static void wait_for_work(Sink *sink, Chore *chore)
{
    bool is_covered = sink->cursor.checkpointed >= sink->cursor.position.sequence;
    chore_wait(chore, sink->bell, is_covered ? DEADLINE_NEVER : sink->checkpoint_due);
    chore_wait(chore, -1, deadline_in(GATHER_MS));
}

static void keep_sending(Chore *chore, void *data)
{
    Sink *sink = data;
    int64_t retry_ms = FIRST_RETRY_MS;
    while (deadline_left(sink->last_call) != 0) {
        bool is_last = sink->last_call != DEADLINE_NEVER, more = false;
        eventfd_t rings;
        eventfd_read(sink->bell, &rings);
        g_autoptr(GError) error = NULL, aside = NULL;
        bool delivered = deliver(sink, chore, &more, &aside, &error);
        if (is_last && !more)
            return;
        report(sink, error, aside);
        if (!delivered)
            chore_wait(chore, -1, deadline_in(retry_ms));
        else if (!more)
            wait_for_work(sink, chore);
        retry_ms = delivered ? FIRST_RETRY_MS : MIN(2 * retry_ms, LAST_RETRY_MS);
    }
}

Sink *sink_start(const Charge *charge, const json_t *settings, GError **error)
{
    Sink *sink = g_new(Sink, 1);
    *sink = (Sink){ .charge = charge,
                    .settings = settings,
                    .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                    .last_call = DEADLINE_NEVER,
                    .checkpoint_due = deadline_in(0) };
    g_mutex_init(&sink->lock);
    if (sink->bell < 0) {
        fail_errno(error, "cannot start a sink");
    } else {
        audit_log_add_bell(charge->log, sink->bell);
        sink->chore = chore_start("sink", keep_sending, sink, error);
    }
    if (!sink->chore)
        g_clear_pointer(&sink, sink_free);
    return sink;
}

void sink_wind_down(Sink *sink)
{
    sink->last_call = deadline_in(WIND_DOWN_MS);
    chore_stop(sink->chore);
}

void sink_free(Sink *sink)
{
    chore_free(sink->chore);
    audit_log_remove_bell(sink->charge->log, sink->bell);
    fd_close(&sink->bell);
    g_free(sink->problem);
    g_mutex_clear(&sink->lock);
    g_free(sink);
}

uint64_t sink_delivered(Sink *sink)
{
    LOCK_SCOPE(&sink->lock);
    return sink->confirmed.position.sequence;
}

json_t *sink_describe(Sink *sink)
{
    LOCK_SCOPE(&sink->lock);
    return json_pack("{ss ss sI sI ss?}", "name", json_get_string(sink->settings, "name"), "type",
                     json_get_string(sink->settings, "type"), "delivered",
                     (json_int_t)sink->confirmed.position.sequence, "checkpointed",
                     (json_int_t)sink->confirmed.checkpointed, "error", sink->problem);
}
