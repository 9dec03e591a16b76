#include "audit/log.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "audit/entry.h"
#include "audit/verify.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "crypto/random.h"

/* Disk set aside past the log's end, so that on a full disk `kosa8 rm` can still be recorded. */
#define RESERVE_SIZE (128 << 10)
#define LOCK_WAIT_MILLISECONDS 1000
#define LOCK_PAUSE_MICROSECONDS 10000
#define SALT_SIZE 16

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

    /* Only the thread that is committing touches these. */
    AuditKey *key;
    AuditPosition end;
    uint64_t reserved_to;
    bool has_leftovers; /* our own bytes past `end`, from a write that did not finish */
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
    AuditPosition tip;
    if (!audit_tip_read(files->tip, log->key, &tip, error))
        return false;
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

/* The entries are durable before the tip names them, so no crash leaves the log short of its tip.
 * The files are opened afresh each time: entries written to a removed file would be lost. */
static bool commit(AuditLog *log, const GPtrArray *batch, GError **error)
{
    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;
    if (!audit_files_open(log->folder, O_RDWR, &files, error) ||
        !check_untouched(log, &files, error))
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

    g_autoptr(json_t) detail = json_pack("{sIsI}", "kept_entries", (json_int_t)kept,
                                         "dropped_bytes", (json_int_t)report->unfinished_size);
    AuditEvent event = {
        .actor_kind = "policy",
        .actor = "kosa8d",
        .action = "audit.recover",
        .status = "ok",
        .detail = detail,
    };
    return audit_log_append(log, &event, NULL, error);
}

static bool load(AuditLog *log, AuditReport *report, GError **error)
{
    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;
    if (!audit_files_open(log->folder, O_RDONLY, &files, error))
        return false;
    log->key = audit_key_read(files.key, error);
    return log->key && audit_verify_end(&files, log->key, report, error);
}

AuditLog *audit_log_open(const char *folder, GError **error)
{
    g_autoptr(AuditLog) log = g_new0(AuditLog, 1);
    log->folder = g_canonicalize_filename(folder, NULL);
    log->lock_fd = -1;
    log->waiting = g_ptr_array_new();
    g_mutex_init(&log->mutex);
    g_cond_init(&log->batch_settled);

    if (!folder_make(log->folder, error) || !lock_folder(log, error))
        return NULL;
    if (audit_folder_is_unused(log->folder) && !audit_folder_create(log->folder, error))
        return NULL;
    AuditReport report;
    if (!load(log, &report, error)) {
        audit_folder_advise(log->folder, error);
        return NULL;
    }
    return recover(log, &report, error) ? g_steal_pointer(&log) : NULL;
}

void audit_log_free(AuditLog *log)
{
    if (!log)
        return;
    fd_close(&log->lock_fd);
    audit_key_free(log->key);
    g_ptr_array_unref(log->waiting);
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
