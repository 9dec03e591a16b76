/* What the writer, retention, the notary and a sink's batches make of a log that was changed. */
#include "system_faults.h"

#include "audit/keeper/batch.h"
#include "audit/keeper/cursor.h"
#include "audit/keeper/notary.h"
#include "audit_home.h"

static void put(const Home *home, const char *name, const char *bytes)
{
    g_autofree char *path = g_build_filename(home->audit.folder, name, NULL);
    g_assert_true(g_file_set_contents(path, bytes, -1, NULL));
}

static void add_to(const char *path, const char *bytes)
{
    g_autoptr(GString) text = load(path);
    store(path, g_string_append(text, bytes));
}

static void test_any_remnant_is_a_damaged_log(void)
{
    static const char *const remnants[] = { AUDIT_KEY_FILE, AUDIT_ANCHOR_FILE,
                                            "audit-00000000000000000001.jsonl" };
    for (size_t i = 0; i < G_N_ELEMENTS(remnants); i++) {
        g_auto(Home) home = home_new();
        g_assert_true(folder_make(home.audit.folder, NULL));
        put(&home, remnants[i], "");
        assert_damaged(&home.audit, "the key");
        g_assert_null(audit_log_open(home.audit.folder, NULL));
    }
}

static void test_strange_files(void)
{
    g_auto(Home) home = home_with(4);
    put(&home, "audit-00000000000000000000.jsonl", "x\n");
    put(&home, "audit-2.jsonl", "x\n");
    put(&home, "audit-18446744073709551615.jsonl", "x\n");
    g_assert_cmpuint(assert_sound(&home.audit).end.sequence, ==, 4);
    g_assert_no_errno(unlink(home.audit.tip));
    g_assert_no_errno(mkfifo(home.audit.tip, 0600));
    assert_damaged(&home.audit, "not a regular file");

    g_autofree char *beneath_a_file = g_build_filename(home.audit.key, "audit", NULL);
    g_assert_null(audit_log_open(beneath_a_file, NULL));
}

static void test_a_writer_refuses_a_longer_log(void)
{
    g_auto(Home) home = home_with(1);
    add_to(home.audit.log, "x");
    g_autoptr(GError) error = NULL;
    g_assert_false(try_append(home.log, "dev", NULL, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.damaged");
}

static void test_only_the_open_segment_may_end_unfinished(void)
{
    g_auto(Home) home = home_with(2);
    g_autofree char *closed = home_segment(&home, 1);
    add_to(home.audit.log, "{");
    g_assert_cmpuint(assert_sound(&home.audit).unfinished_size, ==, 1);
    g_assert_no_errno(rename(home.audit.log, closed));
    g_assert_cmpstr(assert_damaged(&home.audit, "entry 3").fault, ==, "inserted");
}

static void test_moving_an_entry_between_segments(void)
{
    g_auto(Home) home = home_with(4);
    g_autofree char *closed = home_segment(&home, 1);
    g_autoptr(GString) last = load(home.audit.log);
    add_to(closed, last->str);
    put(&home, AUDIT_LOG_FILE, "");
    g_assert_cmpstr(assert_damaged(&home.audit, "entry 4").fault, ==, "replaced");
}

static void test_a_forged_copy_does_not_count_as_moved(void)
{
    g_auto(Home) home = home_with(1);
    replace_in(home.audit.log, "dev", "ops");
    g_autoptr(GString) forged = load(home.audit.log);
    add_to(home.audit.log, forged->str);
    g_assert_cmpstr(assert_damaged(&home.audit, "entry 1").fault, ==, "edited");
}

static void test_a_file_that_shrinks_ends_early(void)
{
    g_auto(Home) home = home_with(1);
    auto_fd fd = open(home.audit.log, O_RDWR | O_CLOEXEC);
    g_autoptr(AuditLines) lines = audit_lines_new(fd, 0, NULL);
    g_assert_no_errno(ftruncate(fd, 0));
    Reader line;
    g_assert_cmpint(audit_lines_next(lines, &line, NULL), ==, LINE_END);
}

/* A segment's age is that of its successor's first entry, so that entry must be authentic. */
static void test_retention_believes_no_forged_age(void)
{
    static const char *const rows[][2] = {
        { "\"time\":\"2", "\"time\":\"1" },
        { "\"seq\":4", "\"seq\":5" },
        { "{", "" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_auto(Home) home = home_with(7);
        g_autofree char *second = home_segment(&home, 4);
        replace_in(second, rows[i][0], rows[i][1]);
        g_assert_true(home_retire(&home, UINT64_MAX, NULL));
        g_assert_true(audit_segment_is_closed(home.audit.folder, 1));
    }
}

static void test_the_notary_signs_no_forgery(void)
{
    g_auto(Home) home = home_with(1);
    g_autoptr(Notary) notary = notary_new(home.folder);
    put(&home, "../keys", "in the folder's way");
    g_assert_null(notary_checkpoint(notary, 0, NULL));
    g_autofree char *keys = g_build_filename(home.folder, "keys", NULL);
    g_assert_no_errno(unlink(keys));
    g_autoptr(json_t) first = notary_checkpoint(notary, 0, NULL);
    g_assert_cmpint(json_get_integer(first, "size", 0), ==, 1);

    home_append(&home, 3);
    replace_in(home.audit.log, "dev", "ops");
    g_autoptr(GError) error = NULL;
    g_assert_null(notary_checkpoint(notary, 0, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.damaged");
}

static void test_batches_of_a_changed_log(void)
{
    static const struct {
        const char *old, *new;
        uint64_t last, reached;
        unsigned sent;
    } rows[] = {
        { "}\n", "}\nnot an entry\n", 3, 3, 3 },     { "\"time\":\"2", "\"time\":\"x", 3, 3, 3 },
        { "\"time\":\"2", "\"time\":\"1", 3, 3, 3 }, { "\"seq\":3", "\"seq\":x", 3, 2, 2 },
        { "\"seq\":2", "\"seq\":x", 2, 1, 2 },
    };
    g_autoptr(json_t) sink = json_of("{'type': 'https', 'format': 'cef'}");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_auto(Home) home = home_with(3);
        replace_in(home.audit.log, rows[i].old, rows[i].new);
        add_to(home.audit.log, "{");
        g_autoptr(AuditView) view = audit_view_open(home.audit.folder, NULL);
        g_autoptr(GString) batch = g_string_new(NULL);
        AuditPosition at = view->anchor.position;
        g_assert_true(batch_add_entries(batch, sink, view, &at, rows[i].last, NULL));
        g_assert_cmpuint(at.sequence, ==, rows[i].reached);
        g_assert_cmpuint(g_string_replace(batch, "CEF:0|", "", 0), ==, rows[i].sent);

        /* With nothing more to send, a sink that is short of the end says so. */
        g_string_truncate(batch, 0);
        g_assert_cmpint(batch_add_entries(batch, sink, view, &at, rows[i].last, NULL), ==,
                        rows[i].reached == rows[i].last);
    }
}

static void test_a_cursor_past_a_restored_log_starts_again(void)
{
    g_auto(Home) home = home_with(1);
    g_autoptr(GString) backup = load(home.audit.log);
    home_append(&home, 1);
    g_autoptr(AuditView) view = audit_view_open(home.audit.folder, NULL);
    g_autoptr(json_t) sink = json_of("{'name': 'a', 'url': 'https://h'}");
    g_assert_true(cursor_store(view, sink, &(Cursor){ view->tip }, NULL));
    g_assert_cmpuint(cursor_load(view, sink).position.sequence, ==, 2);
    store(home.audit.log, backup);
    g_assert_cmpuint(cursor_load(view, sink).position.sequence, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/audit/damage/remnants", test_any_remnant_is_a_damaged_log);
    g_test_add_func("/audit/damage/strange-files", test_strange_files);
    g_test_add_func("/audit/damage/longer-log", test_a_writer_refuses_a_longer_log);
    g_test_add_func("/audit/damage/unfinished", test_only_the_open_segment_may_end_unfinished);
    g_test_add_func("/audit/damage/moved-entry", test_moving_an_entry_between_segments);
    g_test_add_func("/audit/damage/forged-copy", test_a_forged_copy_does_not_count_as_moved);
    g_test_add_func("/audit/damage/shrinking", test_a_file_that_shrinks_ends_early);
    g_test_add_func("/audit/damage/retention", test_retention_believes_no_forged_age);
    g_test_add_func("/audit/damage/notary", test_the_notary_signs_no_forgery);
    g_test_add_func("/audit/damage/batches", test_batches_of_a_changed_log);
    g_test_add_func("/audit/damage/cursor", test_a_cursor_past_a_restored_log_starts_again);
    return g_test_run();
}
