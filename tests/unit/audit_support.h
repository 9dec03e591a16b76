/* audit_support.h - a scratch audit log, for the tests of src/audit. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "audit/folder.h"
#include "audit/verify.h"
#include "base/fd.h"
#include "base/file.h"

typedef struct {
    char *folder, *log, *tip, *key;
} Scratch;

static inline Scratch scratch_new(void)
{
    Scratch scratch = { .folder = g_dir_make_tmp("kosa8-audit-XXXXXX", NULL) };
    g_assert_nonnull(scratch.folder);
    scratch.log = g_build_filename(scratch.folder, AUDIT_LOG_FILE, NULL);
    scratch.tip = g_build_filename(scratch.folder, AUDIT_TIP_FILE, NULL);
    scratch.key = g_build_filename(scratch.folder, AUDIT_KEY_FILE, NULL);
    return scratch;
}

static inline void scratch_clear(Scratch *scratch)
{
    g_assert_true(path_remove(scratch->folder, NULL));
    g_free(scratch->folder);
    g_free(scratch->log);
    g_free(scratch->tip);
    g_free(scratch->key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scratch, scratch_clear)

static inline AuditLog *open_log(const Scratch *scratch)
{
    g_autoptr(GError) error = NULL;
    AuditLog *log = audit_log_open(scratch->folder, &error);
    g_assert_no_error(error);
    return log;
}

static inline bool try_append(AuditLog *log, const char *target, uint64_t *ret, GError **error)
{
    g_autoptr(json_t) detail = json_pack("{s[ss]}", "argv", "echo", "\"}\\");
    AuditEvent event = { "human", "ann", "sandbox.exec", target, "intent", detail };
    return audit_log_append(log, &event, ret, error);
}

static inline uint64_t append(AuditLog *log, const char *target)
{
    g_autoptr(GError) error = NULL;
    uint64_t sequence = 0;
    try_append(log, target, &sequence, &error);
    g_assert_no_error(error);
    return sequence;
}

static inline void add_entries(const Scratch *scratch, unsigned count)
{
    g_autoptr(AuditLog) log = open_log(scratch);
    for (unsigned i = 0; i < count; i++)
        append(log, "dev");
}

static inline AuditReport assert_sound(const Scratch *scratch)
{
    g_autoptr(GError) error = NULL;
    AuditReport report;
    bool sound = audit_verify(scratch->folder, &report, &error);
    g_assert_no_error(error);
    g_assert_true(sound);
    return report;
}

static inline AuditReport assert_damaged(const Scratch *scratch, const char *mention)
{
    g_autoptr(GError) error = NULL;
    AuditReport report;
    g_assert_false(audit_verify(scratch->folder, &report, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.damaged");
    g_assert_nonnull(strstr(error->message, mention));
    g_assert_nonnull(error_fix(error));
    return report;
}

static inline GString *load(const char *path)
{
    g_autofree char *bytes = NULL;
    size_t size = 0;
    g_assert_true(g_file_get_contents(path, &bytes, &size, NULL));
    return g_string_new_len(bytes, (gssize)size);
}

static inline void store(const char *path, const GString *text)
{
    auto_fd fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    g_assert_true(fd_write_all(fd, text->str, text->len, DEADLINE_NEVER));
}
