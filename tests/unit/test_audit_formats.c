/* The log's small files and its settings, cut short or malformed. */
#include "system_faults.h"

#include "audit/keeper/notary.h"
#include "audit/settings.h"
#include "audit_home.h"

static void test_anchor_cut_anywhere(void)
{
    g_auto(Home) home = home_with(5);
    g_assert_true(home_retire(&home, 3, NULL));
    g_autofree char *path = g_build_filename(home.audit.folder, AUDIT_ANCHOR_FILE, NULL);
    g_autoptr(GString) whole = load(path);
    for (size_t size = 0; size <= whole->len; size++) {
        g_autofree void *exact = g_memdup2(whole->str, size);
        AuditAnchor anchor;
        g_assert_cmpint(audit_anchor_parse(reader_of(exact, size), ANCHOR_RETENTION, NULL, &anchor),
                        ==, size == whole->len);
    }
}

static void test_key_cut_anywhere(void)
{
    g_auto(Home) home = home_with(1);
    for (g_autoptr(GString) key = load(home.audit.key); key->len > 0;) {
        store(home.audit.key, g_string_truncate(key, key->len - 1));
        assert_damaged(&home.audit, "the key");
    }
}

static void test_tip_blanked_from_anywhere(void)
{
    g_auto(Home) home = home_with(1);
    g_autoptr(AuditView) view = audit_view_open(home.audit.folder, NULL);
    g_autoptr(GString) tip = load(home.audit.tip);
    AuditPosition position;
    g_assert_true(audit_tip_parse(reader_of(tip->str, tip->len), view->key, &position));
    for (size_t at = (size_t)(strchr(tip->str, '}') - tip->str) + 1; at-- > 0;) {
        tip->str[at] = ' ';
        g_assert_false(audit_tip_parse(reader_of(tip->str, tip->len), view->key, &position));
    }
}

static void test_malformed_entries(void)
{
    static const char *const rows[][2] = {
        { "\"seq\":1", "\"seq\":" },
        { "\"seq\":1", "\"seq\":01" },
        { "\"mac\":\"", "\"mac\":\"0" },
    };
    g_auto(Home) home = home_with(1);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) line = load(home.audit.log);
        AuditEntry entry;
        g_assert_true(audit_entry_parse(reader_of(line->str, line->len - 1), &entry));
        g_string_replace(line, rows[i][0], rows[i][1], 1);
        g_assert_false(audit_entry_parse(reader_of(line->str, line->len - 1), &entry));
    }
}

static void test_events_that_cannot_be_spelled(void)
{
    g_auto(Home) home = home_with(0);
    g_autoptr(json_t) list = json_array();
    g_autoptr(json_t) garbled = json_pack("{so}", "a", json_string_nocheck("\xff"));
    const AuditEvent events[] = { { .refs = list }, { .detail = garbled } };
    for (size_t i = 0; i < G_N_ELEMENTS(events); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_false(audit_log_append(home.log, &events[i], NULL, &error));
        g_assert_cmpstr(error_code(error), ==, "audit.invalid");
    }
    g_assert_cmpuint(assert_sound(&home.audit).end.sequence, ==, 0);
}

static void test_malformed_checkpoints(void)
{
    static const char *const changes[] = {
        "{'v': 0}",
        "{'size': -1}",
        "{'first': 0}",
        "{'retention_ms': -1}",
        "{'root': ''}",
        "{'log': '00'}",
        "{'public_key': 'x'}",
        "{'time': '2026-01-31 09:30:00.000000Z'}",
    };
    g_auto(Home) home = home_with(1);
    g_autoptr(Notary) notary = notary_new(home.folder);
    g_autoptr(json_t) good = notary_checkpoint(notary, 0, NULL);
    g_autofree char *path = g_build_filename(home.folder, "checkpoint.json", NULL);
    AuditCheckpoint checkpoint;
    g_assert_false(audit_checkpoint_load(path, NULL, &checkpoint, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        g_autoptr(json_t) json = json_deep_copy(good);
        json_object_update_new(json, json_of(changes[i]));
        g_assert_no_errno(json_dump_file(json, path, 0));
        g_autoptr(GError) error = NULL;
        g_assert_false(audit_checkpoint_load(path, NULL, &checkpoint, &error));
        g_assert_cmpstr(error_code(error), ==, "checkpoint.damaged");
        g_assert_true(g_str_has_prefix(error->message, path));
    }
    g_assert_true(audit_checkpoint_parse(good, NULL, &checkpoint, NULL));
    g_autoptr(Key) public = key_parse_public(json_get_string(good, "public_key"), NULL);
    g_assert_null(audit_checkpoint_sign(&checkpoint, public, NULL));
}

#define SINK(rest) "sinks: [{name: a, " rest "}]"
#define MUTUAL "cert_file: /c, key_file: /k"
#define THREE(a, b, c)                                                                             \
    "{name: " a ", type: https, url: 'https://h'}, {name: " b ", type: https, url: 'https://h'}, " \
    "{name: " c ", type: https, url: 'https://h'}, "

static void test_settings(void)
{
    static const char *const rows[][2] = {
        { "version: 1", NULL },
        { "version: 2", "only version 1" },
        { "segment_size: large", "segment_size" },
        { SINK("type: syslog, url: 'tls://h', format: cef, " MUTUAL), NULL },
        { SINK("type: splunk, url: 'https://h', format: jsonl, token_file: /t"), NULL },
        { SINK("type: https, url: 'https://h', format: xml"), "no format" },
        { SINK("type: https, url: h"), "https://" },
        { SINK("type: https, url: 'https:///p'"), "https://" },
        { SINK("type: https, url: 'https://h', cert_file: /c"), "mutual TLS" },
        { SINK("type: syslog, url: 'https://h', " MUTUAL), "tls://" },
        { SINK("type: syslog, url: 'tls://h', token_file: /t, " MUTUAL), "takes no token_file" },
        { "sinks: [" THREE("a", "b", "c") THREE("d", "e", "f") THREE("g", "h", "i") "]",
          "at most 8" },
    };
    g_auto(Scratch) scratch = scratch_new();
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(GString) text = g_string_new(rows[i][0]);
        store(scratch.log, text);
        g_autoptr(GError) error = NULL;
        g_autoptr(json_t) settings = audit_settings_load(scratch.log, &error);
        g_test_message("%s", rows[i][0]);
        g_assert_cmpint(settings != NULL, ==, rows[i][1] == NULL);
        g_assert_true(settings || strstr(error->message, rows[i][1]));
    }
}

static void test_default_settings(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(json_t) none = audit_settings_load(scratch.log, NULL);
    g_assert_true(json_is_object(none));
    g_assert_cmpuint(audit_settings_segment_size(none), ==, AUDIT_DEFAULT_SEGMENT_SIZE);
    g_assert_cmpint(audit_settings_retention_ms(none), ==, 0);

    /* Settings that were meant and cannot be read must not pass for none. */
    g_assert_no_errno(symlink("nowhere", scratch.log));
    g_assert_null(audit_settings_load(scratch.log, NULL));

    g_autoptr(GString) text = g_string_new("segment_size: 4k\nretention: 1s\ncheckpoint_every: 2s");
    store(scratch.tip, text);
    g_autoptr(json_t) given = audit_settings_load(scratch.tip, NULL);
    g_assert_cmpuint(audit_settings_segment_size(given), ==, 4096);
    g_assert_cmpint(audit_settings_retention_ms(given), ==, 1000);
    g_assert_cmpint(audit_settings_checkpoint_ms(given), ==, 2000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/audit/format/anchor", test_anchor_cut_anywhere);
    g_test_add_func("/audit/format/key", test_key_cut_anywhere);
    g_test_add_func("/audit/format/tip", test_tip_blanked_from_anywhere);
    g_test_add_func("/audit/format/entries", test_malformed_entries);
    g_test_add_func("/audit/format/events", test_events_that_cannot_be_spelled);
    g_test_add_func("/audit/format/checkpoints", test_malformed_checkpoints);
    g_test_add_func("/audit/settings/sinks", test_settings);
    g_test_add_func("/audit/settings/defaults", test_default_settings);
    return g_test_run();
}
