/* audit_home.h - a scratch state folder, whose log has closed segments. */
#pragma once

#include "audit/keeper/retention.h"
#include "audit/segments.h"
#include "audit_support.h"

#define FAR_FUTURE (INT64_MAX / 2)

typedef struct {
    char *folder;
    Scratch audit;
    AuditLog *log; /* NULL until it is opened */
} Home;

static inline Home home_new(void)
{
    char *folder = g_dir_make_tmp("kosa8-home-XXXXXX", NULL);
    char *audit = g_build_filename(folder, "audit", NULL);
    return (Home){ folder,
                   { audit, g_build_filename(audit, AUDIT_LOG_FILE, NULL),
                     g_build_filename(audit, AUDIT_TIP_FILE, NULL),
                     g_build_filename(audit, AUDIT_KEY_FILE, NULL) } };
}

/* Three entries to a segment, so that they begin at 1, 4, 7 and so on. */
static inline void home_append(Home *home, unsigned count)
{
    home->log = home->log ? home->log : open_log(&home->audit);
    for (; count > 0; count--)
        if (append(home->log, "dev") % 3 == 0)
            audit_log_end_segment(home->log);
}

static inline Home home_with(unsigned count)
{
    Home home = home_new();
    home_append(&home, count);
    return home;
}

/* Adds three entries of its own: one that begins a segment, and two for the retirement. */
static inline bool home_retire(Home *home, uint64_t last, GError **error)
{
    return retention_apply(home->log, home->audit.folder, 1000, last, FAR_FUTURE, error);
}

static inline char *home_segment(const Home *home, uint64_t first)
{
    g_autofree char *name = audit_segment_name(first);
    return g_build_filename(home->audit.folder, name, NULL);
}

static inline void home_clear(Home *home)
{
    audit_log_free(home->log);
    scratch_clear(&home->audit);
    g_assert_true(path_remove(home->folder, NULL));
    g_free(home->folder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Home, home_clear)

static inline void replace_in(const char *path, const char *old, const char *new)
{
    g_autoptr(GString) text = load(path);
    g_assert_cmpuint(g_string_replace(text, old, new, 1), ==, 1);
    store(path, text);
}

/* Single quotes stand for double ones. */
static inline json_t *json_of(const char *text)
{
    g_autofree char *proper = g_strdelimit(g_strdup(text), "'", '"');
    json_t *json = json_parse(proper, strlen(proper), NULL);
    g_assert_nonnull(json);
    return json;
}

/* An AuditVisitor that adds the entry's number to a GString. */
static inline bool note_number(Reader line, void *numbers, GError **error)
{
    AuditEntry entry;
    g_assert_true(audit_entry_parse(line, &entry));
    g_string_append_printf(numbers, "%u ", (unsigned)entry.sequence);
    return true;
}
