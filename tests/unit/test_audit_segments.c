/* Segments, retention and checkpoints: what they keep, and what they expose. */
#include <stdio.h>

#include "audit/cef.h"
#include "audit/keeper/batch.h"
#include "audit/keeper/cursor.h"
#include "audit/keeper/notary.h"
#include "audit/keeper/retention.h"
#include "audit/range.h"
#include "audit/segments.h"
#include "audit/settings.h"
#include "audit_support.h"

#define HOUR_MS (INT64_C(60) * 60 * 1000)

/* Three entries to a segment: 1, 4 and 7 are closed, and 10 is open. */
static AuditLog *open_with_ten(const Scratch *scratch)
{
    AuditLog *log = open_log(scratch);
    audit_log_set_segment_size(log, 1000);
    for (int i = 0; i < 10; i++)
        append(log, "dev");
    return log;
}

static char *segment_path(const Scratch *scratch, uint64_t first)
{
    g_autofree char *name = audit_segment_name(first);
    return g_build_filename(scratch->folder, name, NULL);
}

static void assert_fault(const Scratch *scratch, const char *fault, uint64_t entry)
{
    AuditReport report = assert_damaged(scratch, "entry ");
    g_assert_cmpstr(report.fault, ==, fault);
    g_assert_cmpuint(report.faulty_entry, ==, entry);
}

static void edit(const char *path)
{
    g_autoptr(GString) text = load(path);
    g_assert_cmpuint(g_string_replace(text, "\"dev\"", "\"ops\"", 1), ==, 1);
    store(path, text);
}

static void test_tampering(void)
{
    g_auto(Scratch) scratch = scratch_new();
    audit_log_free(open_with_ten(&scratch));
    g_assert_cmpuint(assert_sound(&scratch).tip.first, ==, 10);
    g_autofree char *fourth = segment_path(&scratch, 4), *fifth = segment_path(&scratch, 5);
    g_autoptr(GString) whole = load(fourth);

    g_assert_cmpint(rename(fourth, fifth), ==, 0);
    assert_fault(&scratch, "reordered", 4);
    g_assert_cmpint(unlink(fifth), ==, 0);
    assert_fault(&scratch, "deleted", 4);
    store(fourth, whole);
    edit(fourth);
    assert_fault(&scratch, "edited", 4);
    store(fourth, whole);
    g_assert_cmpint(truncate(fourth, (off_t)whole->len - 1), ==, 0);
    assert_fault(&scratch, "truncated", 6);
    store(fourth, whole);

    g_assert_cmpint(unlink(scratch.log), ==, 0);
    assert_damaged(&scratch, AUDIT_LOG_FILE " is missing");
    g_assert_cmpint(unlink(scratch.tip) + unlink(scratch.key), ==, 0);
    g_assert_null(audit_log_open(scratch.folder, NULL));
}

static AuditCheckpoint checkpoint_of(const Scratch *scratch, int64_t retention_ms)
{
    g_autoptr(AuditView) view = audit_view_open(scratch->folder, NULL);
    AuditAnchor at = view->anchor;
    g_assert_true(audit_range_advance(view, &at, view->tip.sequence, NULL, NULL, NULL));
    return audit_range_checkpoint(view, &at.tree, retention_ms);
}

static void assert_against(const Scratch *scratch, const AuditCheckpoint *checkpoint,
                           const char *fault)
{
    AuditReport report;
    g_assert_cmpint(audit_verify_against(scratch->folder, checkpoint, &report, NULL), ==, !fault);
    g_assert_cmpstr(report.fault, ==, fault);
}

/* As if `hours` had passed, with an hour's retention. Returns the last entry that is retired. */
static uint64_t retire(AuditLog *log, const Scratch *scratch, int hours, uint64_t delivered)
{
    g_assert_true(retention_apply(log, scratch->folder, HOUR_MS, delivered,
                                  g_get_real_time() + hours * HOUR_MS * 1000, NULL));
    return assert_sound(scratch).retired;
}

static void test_retention(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_with_ten(&scratch);
    g_assert_cmpuint(retire(log, &scratch, 0, UINT64_MAX), ==, 0);
    g_assert_cmpuint(retire(log, &scratch, 2, 2), ==, 0);
    g_assert_cmpuint(retire(log, &scratch, 2, 8), ==, 6);
    g_assert_false(audit_segment_is_closed(scratch.folder, 4));
    g_assert_true(audit_segment_is_closed(scratch.folder, 7));

    g_autofree char *path = g_build_filename(scratch.folder, AUDIT_ANCHOR_FILE, NULL);
    g_autoptr(GString) anchor = load(path);
    for (size_t i = 0; i < anchor->len; i++) {
        anchor->str[i] ^= 1;
        store(path, anchor);
        assert_damaged(&scratch, AUDIT_ANCHOR_FILE);
        anchor->str[i] ^= 1;
    }
    g_assert_cmpint(unlink(path), ==, 0);
    assert_fault(&scratch, "deleted", 1);
}

static void test_damage_is_not_retired(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_with_ten(&scratch);
    g_autofree char *first = segment_path(&scratch, 1);
    edit(first);
    g_assert_false(retention_apply(log, scratch.folder, 1000, UINT64_MAX, INT64_MAX / 2, NULL));
    assert_fault(&scratch, "edited", 1);
}

static void test_a_checkpoint_bounds_retirement(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_with_ten(&scratch);
    AuditCheckpoint for_ever = checkpoint_of(&scratch, 0), brief = checkpoint_of(&scratch, 1);
    AuditCheckpoint an_hour = checkpoint_of(&scratch, HOUR_MS);
    g_usleep(3000);
    g_assert_cmpuint(retire(log, &scratch, 2, 6), ==, 6);
    assert_against(&scratch, &brief, NULL);
    assert_against(&scratch, &for_ever, "retired");
    assert_against(&scratch, &an_hour, "retired");

    AuditCheckpoint later = checkpoint_of(&scratch, 0);
    assert_against(&scratch, &later, NULL);
    g_assert_cmpuint(retire(log, &scratch, 2, UINT64_MAX), >=, brief.size);
    assert_against(&scratch, &brief, "retired");
}

static void test_a_checkpoint_exposes_the_key_holder(void)
{
    g_auto(Scratch) scratch = scratch_new(), other = scratch_new();
    add_entries(&scratch, 2);
    g_autoptr(GString) lines = load(scratch.log), tip = load(scratch.tip);
    add_entries(&scratch, 3);
    AuditCheckpoint checkpoint = checkpoint_of(&scratch, 0);
    add_entries(&scratch, 1);
    assert_against(&scratch, &checkpoint, NULL);

    store(scratch.log, lines);
    store(scratch.tip, tip);
    assert_sound(&scratch);
    assert_against(&scratch, &checkpoint, "truncated");
    add_entries(&scratch, 9);
    assert_sound(&scratch);
    assert_against(&scratch, &checkpoint, "rewritten");
    add_entries(&other, 9);
    assert_against(&other, &checkpoint, "replaced");
}

static void test_every_member_of_a_checkpoint_is_signed(void)
{
    g_autoptr(Key) key = key_generate(KEY_P256, NULL), other = key_generate(KEY_P256, NULL);
    AuditCheckpoint checkpoint = { "0123456789abcdef0123456789abcdef", 7, .first = 1 }, parsed;
    g_autoptr(json_t) object = audit_checkpoint_sign(&checkpoint, key, NULL);
    g_autoptr(json_t) foreign = audit_checkpoint_sign(&checkpoint, other, NULL);
    g_assert_true(audit_checkpoint_parse(object, key, &parsed, NULL));
    g_assert_false(audit_checkpoint_parse(foreign, key, &parsed, NULL));

    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        g_autoptr(json_t) changed = json_deep_copy(object);
        g_autofree char *text = g_strdup(json_string_value(value));
        if (text)
            text[0] = '3';
        json_object_set_new(changed, name,
                            json_is_integer(value)   ? json_integer(json_integer_value(value) + 1)
                            : text && text[1] != '-' ? json_string(text)
                                                     : json_incref(json_object_get(foreign, name)));
        g_assert_false(audit_checkpoint_parse(changed, key, &parsed, NULL));
        g_assert_false(audit_checkpoint_parse(changed, NULL, &parsed, NULL));
    }
}

static void test_the_shortcut_is_no_anchor(void)
{
    g_auto(Scratch) home = scratch_new();
    Scratch scratch = { g_build_filename(home.folder, "audit", NULL) };
    g_autofree char *owned = scratch.folder;
    g_autoptr(AuditLog) log = open_with_ten(&scratch);
    for (int run = 0; run < 3; run++) {
        g_autoptr(Notary) notary = notary_new(home.folder);
        g_autoptr(json_t) object = notary_checkpoint(notary, 0, NULL);
        AuditCheckpoint checkpoint;
        g_assert_true(audit_checkpoint_parse(object, NULL, &checkpoint, NULL));
        g_assert_cmpuint(checkpoint.size, ==, append(log, "dev") - 1);
        assert_against(&scratch, &checkpoint, NULL);
    }
    g_autofree char *shortcut = g_build_filename(owned, AUDIT_TREE_FILE, NULL);
    g_autofree char *anchor = g_build_filename(owned, AUDIT_ANCHOR_FILE, NULL);
    g_assert_cmpint(rename(shortcut, anchor), ==, 0);
    assert_damaged(&scratch, AUDIT_ANCHOR_FILE);
}

static void test_ranges(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_with_ten(&scratch);
    append(log, "ops");
    append(log, "ops");
    append(log, "dev");
    retire(log, &scratch, 2, 3);
    AuditCheckpoint whole = checkpoint_of(&scratch, 0);

    g_autoptr(AuditView) view = audit_view_open(scratch.folder, NULL);
    AuditAnchor at = view->anchor;
    g_assert_false(audit_range_advance(view, &at, 2, NULL, NULL, NULL));
    g_assert_false(audit_range_advance(view, &at, whole.size + 1, NULL, NULL, NULL));
    g_assert_true(audit_range_advance(view, &at, 11, NULL, NULL, NULL));
    g_assert_true(audit_range_advance(view, &at, whole.size, NULL, NULL, NULL));
    g_assert_true(merkle_equal(merkle_root(&at.tree), whole.root));
}

static void test_a_cursor_never_skips(void)
{
    g_auto(Scratch) scratch = scratch_new();
    audit_log_free(open_with_ten(&scratch));
    g_autofree char *fourth = segment_path(&scratch, 4);
    edit(fourth);
    g_autoptr(AuditView) view = audit_view_open(scratch.folder, NULL);
    g_autoptr(json_t) sink = json_pack("{ssssss}", "name", "a", "type", "https", "url", "one");
    g_autoptr(GString) batch = g_string_new(NULL);
    for (uint64_t last = 5; last <= 10; last++) {
        Cursor cursor = cursor_load(view, sink);
        g_assert_true(batch_add_entries(batch, sink, view, &cursor.position, last, NULL));
        g_assert_true(cursor_store(view, sink, &cursor, NULL));
    }
    g_assert_cmpuint(g_string_replace(batch, "\n", "", 0), ==, 10);
    g_assert_cmpuint(cursor_load(view, sink).position.sequence, ==, 10);

    g_autoptr(json_t) moved = json_pack("{ssss}", "name", "a", "url", "two");
    g_assert_cmpuint(cursor_load(view, moved).position.sequence, ==, 0);
    g_autofree char *path = g_build_filename(scratch.folder, "sink-a.cursor", NULL);
    g_autoptr(GString) text = load(path);
    g_assert_cmpuint(g_string_replace(text, "\"seq\":10", "\"seq\":99", 1), ==, 1);
    store(path, text);
    g_assert_cmpuint(cursor_load(view, sink).position.sequence, ==, 0);
}

static void test_cef_cannot_be_injected(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_log(&scratch);
    AuditEvent event = { "guest", "x suser=root\nCEF:0|", "a|b\\", "", "denied" };
    g_assert_true(audit_log_append(log, &event, NULL, NULL));
    g_autoptr(GString) line = load(scratch.log), text = g_string_new(NULL);
    AuditEntry entry;
    g_assert_true(audit_entry_parse(reader_of(line->str, line->len - 1), &entry));
    audit_cef_append(text, &entry);
    g_assert_nonnull(strstr(text->str, "|a\\|b\\\\\\\\|a\\|b\\\\\\\\ denied|7|rt="));
    g_assert_nonnull(strstr(text->str, " suser=x suser\\=root\\\\nCEF:0| act="));
    g_assert_null(strchr(text->str, '\n'));
}

static void test_refused_settings(void)
{
    static const char *const cases[][2] = {
        { "retention: soon", "period" },
        { "retention: 5ms", "at least 1s" },
        { "segment_size: 1k", "at least 4k" },
        { "retension: 1d", "'retention'" },
        { "sinks: [{name: ../a, type: https, url: 'https://h'}]", "name" },
        { "sinks: [{name: a, type: kafka, url: 'https://h'}]", "no type of sink" },
        { "sinks: [{name: a, type: https, url: 'http://h'}]", "https://" },
        { "sinks: [{name: a, type: https, url: 'https://u:p@h'}]", "token_file" },
        { "sinks: [{name: a, type: https, url: 'https://h', ca_file: ca.pem}]", "absolute" },
        { "sinks: [{name: a, type: splunk, url: 'https://h'}]", "token_file" },
        { "sinks: [{name: a, type: syslog, url: 'tls://h'}]", "mutual TLS" },
        { "sinks: [{name: a, type: https, url: 'https://h'}, "
          "{name: a, type: https, url: 'https://i'}]",
          "two sinks" },
    };
    g_auto(Scratch) scratch = scratch_new();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GString) text = g_string_new(cases[i][0]);
        g_autoptr(GError) error = NULL;
        store(scratch.log, text);
        g_assert_null(audit_settings_load(scratch.log, &error));
        g_assert_nonnull(strstr(error->message, ":1: "));
        g_assert_cmpstr(strstr(error->message, cases[i][1]) ? cases[i][1] : error->message, ==,
                        cases[i][1]);
    }
}

static void test_fixture(void)
{
    Scratch fixture = { (char *)g_test_get_filename(G_TEST_DIST, "fixtures", "audit-segments-v1",
                                                    NULL) };
    g_autofree char *path = g_build_filename(fixture.folder, "checkpoint.json", NULL);
    g_autofree char *settings_path = g_build_filename(fixture.folder, AUDIT_SETTINGS_FILE, NULL);
    AuditCheckpoint checkpoint;
    g_assert_true(audit_checkpoint_load(path, NULL, &checkpoint, NULL));
    g_assert_cmpuint(assert_sound(&fixture).retired, >, 0);
    assert_against(&fixture, &checkpoint, NULL);

    g_autoptr(AuditView) view = audit_view_open(fixture.folder, NULL);
    g_autoptr(json_t) settings = audit_settings_load(settings_path, NULL);
    const json_t *sink = json_array_get(json_object_get(settings, "sinks"), 0);
    g_assert_cmpuint(cursor_load(view, sink).position.sequence, ==, view->tip.sequence);
    AuditAnchor shortcut;
    g_assert_true(audit_anchor_read(fixture.folder, ANCHOR_SHORTCUT, view->key, &shortcut, NULL));
    g_assert_cmpuint(shortcut.tree.size, >, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/audit/segments/tampering", test_tampering);
    g_test_add_func("/audit/retention/anchor", test_retention);
    g_test_add_func("/audit/retention/damage", test_damage_is_not_retired);
    g_test_add_func("/audit/checkpoint/retirement", test_a_checkpoint_bounds_retirement);
    g_test_add_func("/audit/checkpoint/key-holder", test_a_checkpoint_exposes_the_key_holder);
    g_test_add_func("/audit/checkpoint/signed", test_every_member_of_a_checkpoint_is_signed);
    g_test_add_func("/audit/checkpoint/shortcut", test_the_shortcut_is_no_anchor);
    g_test_add_func("/audit/ranges", test_ranges);
    g_test_add_func("/audit/cursor", test_a_cursor_never_skips);
    g_test_add_func("/audit/cef", test_cef_cannot_be_injected);
    g_test_add_func("/audit/settings", test_refused_settings);
    g_test_add_func("/audit/segments/fixture", test_fixture);
    return g_test_run();
}
