/* audit_load - `fill FOLDER ENTRIES` makes a log of that many, without syncing each.
 * `append FOLDER WRITERS` prints how many durable appends that many threads make in a second. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "audit/entry.h"
#include "audit/folder.h"
#include "base/fd.h"

#define APPEND_MS 1000
#define WRITE_SIZE (1 << 20)

static AuditEvent event = { "human", "developer", "sandbox.exec", "web-frontend", "intent" };
static atomic_int appended;
static Deadline end;

static void require(bool worked)
{
    if (!worked)
        g_error("cannot write the log");
}

static void fill(const char *folder, uint64_t count)
{
    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;
    require(audit_files_open(folder, O_RDWR, &files, NULL));
    g_autoptr(AuditKey) key = audit_key_read(files.key, NULL);
    g_autoptr(AuditDraft) draft = audit_draft_new(&event, NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    AuditPosition at = audit_position_start();
    while (at.sequence < count) {
        audit_draft_finish(draft, key, ++at.sequence, at.mac, lines);
        if (lines->len < WRITE_SIZE && at.sequence < count)
            continue;
        require(fd_write_all(files.log, lines->str, lines->len, DEADLINE_NEVER));
        at.offset += lines->len;
        g_string_truncate(lines, 0);
    }
    require(fdatasync(files.log) == 0 && audit_tip_write(files.tip, key, &at, NULL));
}

static void *keep_appending(void *log)
{
    for (; deadline_left(end) > 0; appended++)
        require(audit_log_append(log, &event, NULL, NULL));
    return NULL;
}

static void append(AuditLog *log, uint64_t writers)
{
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    int64_t start = g_get_monotonic_time();
    end = deadline_in(APPEND_MS);
    while (threads->len < writers)
        g_ptr_array_add(threads, g_thread_new("writer", keep_appending, log));
    for (unsigned i = 0; i < threads->len; i++)
        g_thread_join(threads->pdata[i]);
    printf("%f\n", (double)appended * G_USEC_PER_SEC / (double)(g_get_monotonic_time() - start));
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    g_autofree char *digest = audit_conceal("make test", strlen("make test"));
    g_autoptr(json_t) detail = json_pack("{ss s{ss si ss}}", "class", "contained", "argv",
                                         "program", "make", "words", 2, "digest", digest);
    event.detail = detail;
    g_autoptr(AuditLog) log = audit_log_open(argv[2], NULL);
    require(log);
    uint64_t count = g_ascii_strtoull(argv[3], NULL, 10);
    if (g_str_equal(argv[1], "fill"))
        fill(argv[2], count);
    else
        append(log, count);
    return 0;
}
