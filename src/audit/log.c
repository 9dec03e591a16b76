#include "audit/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/folder.h"
#include "audit/segments.h"
#include "audit/verify.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/lock.h"
#include "base/text.h"
#include "crypto/random.h"

/* Disk set aside past the log's end, so that on a full disk `kosa8 rm` can still be recorded. */
#define RESERVE_SIZE (128 << 10)
#define LOCK_WAIT_MILLISECONDS 1000
#define LOCK_PAUSE_MICROSECONDS 10000
#define SALT_SIZE 16
#define NEXT_SEGMENT_FILE "audit.next"

/* One caller's entry, on that caller's stack. */
typedef struct {
    const AuditDraft *draft;
    uint64_t sequence;
    GError *error;
    bool settled;
} Append;

struct AuditLog {
    char *folder;
    int lock_fd;

    GMutex mutex;
    GCond batch_settled;
    GPtrArray *waiting; /* of Append */
    bool committing;
    GArray *bells; /* of int */

    _Atomic uint64_t segment_size;
    atomic_bool segment_is_due;

    /* Only the thread that is committing touches these. */
    AuditKey *key;
    AuditPosition end;
    uint64_t reserved_to;
    bool has_leftovers; /* our own bytes past `end`, from a write that did not finish */
    bool is_between_segments;
};

static bool remove_leftovers(AuditLog *log, int fd)
{
    if (log->has_leftovers && ftruncate(fd, (off_t)log->end.offset) == 0) {
        log->has_leftovers = false;
        log->reserved_to = 0;
    }
    return !log->has_leftovers;
}

static void reserve_space(AuditLog *log, int fd)
{
    if (log->end.offset + RESERVE_SIZE / 2 > log->reserved_to &&
        fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)log->end.offset, RESERVE_SIZE) == 0)
        log->reserved_to = log->end.offset + RESERVE_SIZE;
}

/* Writing over someone else's change would hide it. */
static bool check_untouched(AuditLog *log, const AuditFiles *files, GError **error)
{
    off_t size = lseek(files->log, 0, SEEK_END);
    if (size < 0)
        return fail_errno(error, "reading the audit log");
    if ((uint64_t)size < log->end.offset ||
        ((uint64_t)size > log->end.offset && !log->has_leftovers))
        return fail(error, "audit.damaged",
                    "something else changed " AUDIT_LOG_FILE " while the daemon ran");
    return true;
}

static bool write_lines(AuditLog *log, int fd, const GString *lines, GError **error)
{
    if (remove_leftovers(log, fd) && lseek(fd, (off_t)log->end.offset, SEEK_SET) >= 0) {
        reserve_space(log, fd);
        if (fd_write_all(fd, lines->str, lines->len, DEADLINE_NEVER) && fdatasync(fd) == 0)
            return true;
    }
    fail_errno(error, "writing the audit log");
    log->has_leftovers = true;
    remove_leftovers(log, fd);
    return false;
}

static bool make_next_segment(const AuditLog *log, GError **error)
{
    auto_fd fd = openat(log->lock_fd, NEXT_SEGMENT_FILE,
                        O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    return (fd >= 0 &&
            (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_SIZE) == 0 || errno != ENOSPC)) ||
           fail_errno(error, "beginning a segment of the audit log");
}

/* A guess would not do: a segment wrongly taken to be there is never begun. */
static bool find_open_segment(const AuditLog *log, bool *ret, GError **error)
{
    struct stat status;
    *ret = fstatat(log->lock_fd, AUDIT_LOG_FILE, &status, AT_SYMLINK_NOFOLLOW) == 0;
    return *ret || errno == ENOENT || fail_errno(error, "looking for " AUDIT_LOG_FILE);
}

/* It may be tried again after it fails. */
static bool begin_segment(AuditLog *log, GError **error)
{
    int folder = log->lock_fd;
    bool is_begun;
    if (!find_open_segment(log, &is_begun, error))
        return false;
    if (!is_begun &&
        (fsync(folder) != 0 || renameat(folder, NEXT_SEGMENT_FILE, folder, AUDIT_LOG_FILE) != 0))
        return fail_errno(error, "beginning a segment of the audit log");
    log->is_between_segments = !folder_sync(log->folder, error);
    return !log->is_between_segments;
}

/* The tip goes on naming the closed segment until the next commit, which is how a reader knows that
 * the open one may be missing. On a full disk the segment stays open, since it has the reserve. */
static void close_segment_if_due(AuditLog *log, const AuditPosition *tip)
{
    if (log->end.offset == 0 || log->has_leftovers || tip->sequence != log->end.sequence ||
        (log->end.offset < log->segment_size && !log->segment_is_due))
        return;
    g_autofree char *name = audit_segment_name(log->end.first);
    if (audit_folder_has(log->folder, name) || !make_next_segment(log, NULL) ||
        renameat(log->lock_fd, AUDIT_LOG_FILE, log->lock_fd, name) != 0)
        return;
    log->end.first = log->end.sequence + 1;
    log->end.offset = log->reserved_to = 0;
    log->is_between_segments = true;
}

/* The files are opened afresh each time: entries written to a removed file would be lost. */
static bool open_for_commit(AuditLog *log, AuditFiles *files, GError **error)
{
    do {
        AuditPosition tip;
        audit_files_close(files);
        if ((log->is_between_segments && !begin_segment(log, error)) ||
            !audit_files_open(log->folder, O_RDWR, files, error) ||
            !audit_tip_read(files->tip, log->key, &tip, error) ||
            !check_untouched(log, files, error))
            return false;
        close_segment_if_due(log, &tip);
    } while (log->is_between_segments);
    if (log->end.offset == 0)
        log->segment_is_due = false;
    return true;
}

/* The entries are durable before the tip names them, so no crash leaves the log short of its tip.
 */
static bool commit(AuditLog *log, const GPtrArray *batch, GError **error)
{
    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;
    if (!open_for_commit(log, &files, error))
        return audit_folder_advise(log->folder, error);

    AuditPosition end = log->end;
    g_autoptr(GString) lines = g_string_new(NULL);
    for (unsigned i = 0; i < batch->len; i++) {
        Append *append = batch->pdata[i];
        append->sequence = ++end.sequence;
        audit_draft_finish(append->draft, log->key, end.sequence, end.mac, lines);
    }
    end.offset += lines->len;
    if (!write_lines(log, files.log, lines, error))
        return false;

    /* The entries stay even if the tip fails, since it may have reached the disk all the same. */
    log->end = end;
    return audit_tip_write(files.tip, log->key, &end, error);
}

/* Commits for all who wait, so that they share two syncs. The mutex is held on entry and exit. */
static void commit_waiting(AuditLog *log)
{
    g_autoptr(GPtrArray) batch = log->waiting;
    g_autoptr(GError) error = NULL;
    log->waiting = g_ptr_array_new();
    log->committing = true;

    g_mutex_unlock(&log->mutex);
    bool committed = commit(log, batch, &error);
    g_mutex_lock(&log->mutex);

    for (unsigned i = 0; i < batch->len; i++) {
        Append *append = batch->pdata[i];
        append->error = committed ? NULL : g_error_copy(error);
        append->settled = true;
    }
    for (unsigned i = 0; committed && i < log->bells->len; i++)
        eventfd_write(g_array_index(log->bells, int, i), 1);
    log->committing = false;
    g_cond_broadcast(&log->batch_settled);
}

bool audit_log_append(AuditLog *log, const AuditEvent *event, uint64_t *ret_sequence,
                      GError **error)
{
    g_autoptr(AuditDraft) draft = audit_draft_new(event, error);
    if (!draft)
        return false;

    Append append = { .draft = draft };
    g_mutex_lock(&log->mutex);
    g_ptr_array_add(log->waiting, &append);
    while (!append.settled) {
        if (log->committing)
            g_cond_wait(&log->batch_settled, &log->mutex);
        else
            commit_waiting(log);
    }
    g_mutex_unlock(&log->mutex);

    if (append.error) {
        g_propagate_error(error, append.error);
        return false;
    }
    if (ret_sequence)
        *ret_sequence = append.sequence;
    return true;
}

bool audit_log_note(AuditLog *log, const char *action, const char *target, const char *status,
                    json_t *detail, GError **error)
{
    g_autoptr(json_t) owned = detail;
    AuditEvent event = { "policy", "kosa8d", action, target, status, owned };
    return audit_log_append(log, &event, NULL, error);
}

void audit_log_set_segment_size(AuditLog *log, uint64_t size)
{
    log->segment_size = size;
}

void audit_log_end_segment(AuditLog *log)
{
    log->segment_is_due = true;
}

void audit_log_add_bell(AuditLog *log, int bell)
{
    LOCK_SCOPE(&log->mutex);
    g_array_append_val(log->bells, bell);
}

void audit_log_remove_bell(AuditLog *log, int bell)
{
    LOCK_SCOPE(&log->mutex);
    for (unsigned i = log->bells->len; i-- > 0;)
        if (g_array_index(log->bells, int, i) == bell)
            g_array_remove_index_fast(log->bells, i);
}

/* Waits a little, since a daemon that was just stopped may not have let go yet. */
static bool lock_folder(AuditLog *log, GError **error)
{
    log->lock_fd = open(log->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (log->lock_fd < 0)
        return fail_errno(error, "opening %s", log->folder);
    Deadline deadline = deadline_in(LOCK_WAIT_MILLISECONDS);
    while (flock(log->lock_fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK)
            return fail_errno(error, "locking %s", log->folder);
        if (deadline_left(deadline) == 0)
            return fail(error, "audit.busy",
                        "another daemon is writing the audit log in %s\n"
                        "Stop it with: kosa8 daemon stop",
                        log->folder);
        g_usleep(LOCK_PAUSE_MICROSECONDS);
    }
    return true;
}

/* Keeps whole entries past the tip, drops an unfinished one, and says so in the log. */
static bool recover(AuditLog *log, const AuditReport *report, GError **error)
{
    log->end = report->end;
    log->has_leftovers = report->unfinished_size > 0;
    uint64_t kept = report->end.sequence - report->tip.sequence;
    if (kept == 0 && !log->has_leftovers)
        return true;

    json_t *detail = json_pack("{sIsI}", "kept_entries", (json_int_t)kept, "dropped_bytes",
                               (json_int_t)report->unfinished_size);
    return audit_log_note(log, "audit.recover", NULL, "ok", detail, error);
}

/* Checks only the tip's entry and what follows, in a time that the log's size does not affect. */
static bool load(AuditLog *log, AuditReport *report, GError **error)
{
    g_autoptr(AuditView) view = audit_view_open(log->folder, error);
    bool is_begun;
    if (!view || !find_open_segment(log, &is_begun, error))
        return false;
    if (!is_begun && (!make_next_segment(log, error) || !begin_segment(log, error)))
        return false;
    /* If it is not in place, the walk from the start fails, and names the entry at fault. */
    const AuditPosition *from =
        audit_view_holds(view, &view->tip) ? &view->tip : &view->anchor.position;
    if (!audit_walk(view, from, AUDIT_WHOLE_LOG, NULL, NULL, report, error))
        return false;
    log->key = g_steal_pointer(&view->key);
    return true;
}

AuditLog *audit_log_open(const char *folder, GError **error)
{
    g_autoptr(AuditLog) log = g_new0(AuditLog, 1);
    log->folder = g_canonicalize_filename(folder, NULL);
    log->lock_fd = -1;
    log->waiting = g_ptr_array_new();
    log->bells = g_array_new(false, false, sizeof(int));
    log->segment_size = AUDIT_DEFAULT_SEGMENT_SIZE;
    g_mutex_init(&log->mutex);
    g_cond_init(&log->batch_settled);

    if (!folder_make(log->folder, error) || !lock_folder(log, error))
        return NULL;
    if (audit_folder_is_unused(log->folder) && !audit_folder_create(log->folder, error))
        return NULL;
    AuditReport report;
    return load(log, &report, error) && recover(log, &report, error) ? g_steal_pointer(&log) : NULL;
}

void audit_log_free(AuditLog *log)
{
    if (!log)
        return;
    fd_close(&log->lock_fd);
    audit_key_free(log->key);
    g_ptr_array_unref(log->waiting);
    g_array_unref(log->bells);
    g_cond_clear(&log->batch_settled);
    g_mutex_clear(&log->mutex);
    g_free(log->folder);
    g_free(log);
}

char *audit_conceal(const void *value, size_t size)
{
    uint8_t salt[SALT_SIZE];
    random_fill(salt, sizeof salt);
    g_autoptr(Digest) digest = digest_new();
    digest_add(digest, salt, sizeof salt);
    digest_add(digest, value, size);

    g_autofree char *salt_hex = text_hex(salt, sizeof salt);
    g_autofree char *digest_hex = digest_finish_hex(digest);
    return g_strconcat("salted-sha256:", salt_hex, ":", digest_hex, NULL);
}
