/* What verification catches, and what the daemon refuses to write over. */
#include "audit/query.h"
#include "audit_support.h"
#include "crypto/hex.h"

typedef struct {
    const char *name;
    const char *lines; /* of a five-entry log: a digit is that entry, x is junk, e is 3 edited */
    const char *fault;
    uint64_t entry;
} Tampering;

static const Tampering tamperings[] = {
    { "/audit/tamper/edit", "12e45", "edited", 3 },
    { "/audit/tamper/overwrite", "1x345", "edited", 2 },
    { "/audit/tamper/delete-first", "2345", "deleted", 1 },
    { "/audit/tamper/delete-two", "125", "deleted", 3 },
    { "/audit/tamper/insert-junk", "123x45", "inserted", 4 },
    { "/audit/tamper/insert-forgery", "12e345", "inserted", 3 },
    { "/audit/tamper/repeat", "122345", "inserted", 3 },
    { "/audit/tamper/append-junk", "12345x", "inserted", 6 },
    { "/audit/tamper/append-copy", "123455", "inserted", 6 },
    { "/audit/tamper/swap", "13245", "reordered", 2 },
    { "/audit/tamper/move-to-end", "23451", "reordered", 1 },
    { "/audit/tamper/truncate", "1234", "truncated", 5 },
    { "/audit/tamper/empty", "", "truncated", 1 },
};

static void rearrange(const Scratch *scratch, const char *order)
{
    g_autoptr(GString) text = load(scratch->log);
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    g_autoptr(GString) edited = g_string_new(lines[2]);
    g_assert_cmpuint(g_string_replace(edited, "\"dev\"", "\"ops\"", 1), ==, 1);
    g_string_truncate(text, 0);
    for (const char *c = order; *c; c++)
        g_string_append_printf(text, "%s\n",
                               *c == 'x'   ? "{}"
                               : *c == 'e' ? edited->str
                                           : lines[*c - '1']);
    store(scratch->log, text);
}

static void test_tampering(const void *data)
{
    const Tampering *tampering = data;
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 5);
    rearrange(&scratch, tampering->lines);

    g_autofree char *mention = g_strdup_printf("entry %u ", (unsigned)tampering->entry);
    AuditReport report = assert_damaged(&scratch, mention);
    g_assert_cmpstr(report.fault, ==, tampering->fault);
    g_assert_cmpuint(report.faulty_entry, ==, tampering->entry);

    /* Whether or not a daemon notices, it must not hide the damage. */
    g_autoptr(AuditLog) log = audit_log_open(scratch.folder, NULL);
    if (log)
        append(log, "dev");
    g_assert_cmpuint(assert_damaged(&scratch, mention).faulty_entry, ==, tampering->entry);
}

static void assert_open_refused(const Scratch *scratch, const char *mention)
{
    g_autoptr(GError) error = NULL;
    g_assert_null(audit_log_open(scratch->folder, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.damaged");
    g_assert_nonnull(strstr(error->message, mention));
    g_assert_nonnull(strstr(error_fix(error), "mv "));
    assert_damaged(scratch, mention);
}

static void test_missing_file(const void *name)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autofree char *path = g_build_filename(scratch.folder, name, NULL);
    add_entries(&scratch, 2);
    g_autoptr(GString) contents = load(path);

    g_autoptr(AuditLog) log = open_log(&scratch);
    g_assert_cmpint(unlink(path), ==, 0);
    g_assert_false(try_append(log, "dev", NULL, NULL));
    g_clear_pointer(&log, audit_log_free);
    assert_open_refused(&scratch, name);

    store(path, contents);
    add_entries(&scratch, 1);
    g_assert_cmpuint(assert_sound(&scratch).end.sequence, ==, 3);
}

static void test_emptied_log_without_key_is_not_new(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 2);
    g_assert_cmpint(truncate(scratch.log, 0), ==, 0);
    g_assert_cmpint(unlink(scratch.key), ==, 0);
    assert_open_refused(&scratch, AUDIT_KEY_FILE);
}

static void test_truncation_under_a_running_writer(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 5);
    g_autoptr(AuditLog) log = open_log(&scratch);
    rearrange(&scratch, "123");
    g_assert_false(try_append(log, "dev", NULL, NULL));
    g_clear_pointer(&log, audit_log_free);
    assert_open_refused(&scratch, "entry 4 is missing");
}

static void test_every_cut_fails(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 2);
    g_autoptr(GString) text = load(scratch.log);
    for (size_t size = text->len; size-- > 0;) {
        g_assert_cmpint(truncate(scratch.log, (off_t)size), ==, 0);
        assert_open_refused(&scratch, "truncated");
    }
}

static void change_byte(int fd, size_t offset, int value)
{
    uint8_t byte = (uint8_t)value;
    g_assert_cmpint(pwrite(fd, &byte, 1, (off_t)offset), ==, 1);
}

static void test_any_changed_byte_fails(const void *name)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 3);
    g_autofree char *path = g_build_filename(scratch.folder, name, NULL);
    g_autoptr(GString) text = load(path);
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    auto_fd fd = open(path, O_WRONLY | O_CLOEXEC);

    for (size_t i = 0; i < text->len; i++) {
        const int original = (uint8_t)text->str[i];
        /* The other case of a letter, a near digit, a NUL, and anything. */
        const int changes[] = { original ^ 0x20, original ^ 1, 0,
                                original ^ g_rand_int_range(random, 1, 256) };
        for (size_t j = 0; j < G_N_ELEMENTS(changes); j++) {
            change_byte(fd, i, changes[j]);
            assert_damaged(&scratch, "");
        }
        change_byte(fd, i, original);
    }
    assert_sound(&scratch);
}

/* Both copies have the key, so every entry in them is authentic by itself. */
static void test_diverged_copies_do_not_mix(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 1);
    g_autoptr(GString) common = load(scratch.log);
    g_autoptr(GString) common_tip = load(scratch.tip);
    add_entries(&scratch, 2);
    g_autoptr(GString) first = load(scratch.log);
    store(scratch.log, common);
    store(scratch.tip, common_tip);
    add_entries(&scratch, 2);
    g_autoptr(GString) second = load(scratch.log);

    store(scratch.log, first);
    g_assert_cmpstr(assert_damaged(&scratch, "entry 3 is not the one").fault, ==, "replaced");
    g_string_overwrite_len(second, 0, first->str, (gssize)(2 * common->len));
    store(scratch.log, second);
    g_assert_cmpstr(assert_damaged(&scratch, "entry 3 does not follow").fault, ==, "replaced");
}

static void test_forgery_without_newline_is_not_a_crash(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 5);
    rearrange(&scratch, "12345e");
    g_autoptr(GString) text = load(scratch.log);
    store(scratch.log, g_string_truncate(text, text->len - 1));
    assert_open_refused(&scratch, "entry 6 was inserted");
}

static bool keep_entry(Reader line, void *entries, GError **error)
{
    json_t *entry = json_loadb((const char *)line.at, line.left, JSON_ALLOW_NUL, NULL);
    return json_array_append_new(entries, entry) == 0;
}

static json_t *entries_of(const char *folder, AuditQuery query)
{
    json_t *entries = json_array();
    g_assert_true(audit_query(folder, &query, UINT64_MAX, keep_entry, entries, NULL));
    return entries;
}

static void test_hostile_text_round_trips(void)
{
    static const char *const pieces[] = {
        "\"", "\\", "\n", "\x1b[2J", "}", "{", "]", "\",\"mac\":\"", "é", "\x7f", "😀", "a",
    };
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_log(&scratch);
    g_autoptr(GRand) random = g_rand_new_with_seed(8);
    g_autoptr(json_t) details = json_array();
    for (int i = 0; i < 100; i++) {
        g_autoptr(GString) text = g_string_new(NULL);
        for (int n = g_rand_int_range(random, 0, 8); n > 0; n--)
            g_string_append(text, pieces[g_rand_int_range(random, 0, G_N_ELEMENTS(pieces))]);
        json_t *detail = json_pack("{s[s{ss}]}", text->str, text->str, "target", text->str);
        json_array_append_new(details, detail);
        AuditEvent event = { "guest", "\xff", "a", text->str, "ok", detail, detail };
        g_assert_true(audit_log_append(log, &event, NULL, NULL));
    }

    assert_sound(&scratch);
    g_autoptr(json_t) entries = entries_of(scratch.folder, (AuditQuery){ .last = UINT64_MAX });
    g_assert_cmpuint(json_array_size(entries), ==, 100);
    for (size_t i = 0; i < 100; i++) {
        json_t *entry = json_array_get(entries, i), *detail = json_array_get(details, i);
        g_assert_true(json_equal(json_object_get(entry, "detail"), detail));
        g_assert_nonnull(json_object_get(detail, json_get_string(entry, "target")));
    }
}

static void test_limits(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_log(&scratch);
    g_autofree char *huge = g_strnfill(AUDIT_MAX_LINE_SIZE, 'a');
    g_autoptr(GError) error = NULL;
    g_assert_false(try_append(log, huge, NULL, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.too_large");
    append(log, huge + 600);

    g_autoptr(json_t) deep = json_object();
    AuditEvent event = { "human", "ann", "a", "b", "ok" };
    for (int depth = 1; depth <= 65; depth++) {
        event.detail = deep;
        if (depth >= 64)
            g_assert_cmpint(audit_log_append(log, &event, NULL, NULL), ==, depth == 64);
        deep = json_pack("{so}", "a", deep);
    }
    g_assert_cmpuint(assert_sound(&scratch).end.sequence, ==, 2);

    g_autoptr(GString) text = load(scratch.log);
    store(scratch.log, g_string_append(g_string_append(text, huge), huge));
    assert_damaged(&scratch, "entry 3 ");
}

static void test_one_writer_at_a_time(void)
{
    g_auto(Scratch) scratch = scratch_new();
    g_autoptr(AuditLog) log = open_log(&scratch);
    g_autoptr(GError) error = NULL;
    g_assert_null(audit_log_open(scratch.folder, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.busy");
    append(log, "dev");
}

static void test_conceal(void)
{
    g_autofree char *one = audit_conceal("hunter2", 7), *other = audit_conceal("hunter2", 7);
    g_assert_cmpstr(one, !=, other);

    g_auto(GStrv) parts = g_strsplit(one, ":", -1);
    uint8_t input[] = "0123456789abcdefhunter2";
    g_assert_cmpstr(parts[0], ==, "salted-sha256");
    g_assert_true(hex_decode(reader_of(parts[1], strlen(parts[1])), input, 16));
    g_autofree char *digest = digest_hex_of(input, sizeof input - 1);
    g_assert_cmpstr(parts[2], ==, digest);
}

static void test_fixture_verifies(void)
{
    Scratch fixture = { (char *)g_test_get_filename(G_TEST_DIST, "fixtures", "audit-v1", NULL) };
    g_assert_cmpuint(assert_sound(&fixture).end.sequence, ==, 5);
}

static void test_query(void)
{
    static const struct {
        AuditQuery query;
        const char *sequences;
    } cases[] = {
        { { NULL, NULL, UINT64_MAX }, "12345" },
        { { NULL, NULL, 2 }, "45" },
        { { NULL, NULL, 0 }, "" },
        { { "dev", NULL, UINT64_MAX }, "1234" },
        { { "de", NULL, UINT64_MAX }, "" },
        { { NULL, "sandbox", UINT64_MAX }, "1235" },
        { { NULL, "sand", UINT64_MAX }, "" },
        { { "dev", "sandbox.create", 1 }, "2" },
    };
    const char *folder = g_test_get_filename(G_TEST_DIST, "fixtures", "audit-v1", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) entries = entries_of(folder, cases[i].query);
        g_assert_cmpuint(json_array_size(entries), ==, strlen(cases[i].sequences));
        for (size_t j = 0; j < json_array_size(entries); j++)
            g_assert_cmpint(json_get_integer(json_array_get(entries, j), "seq", 0), ==,
                            cases[i].sequences[j] - '0');
    }
}

/* Not through audit_verify(), which pauses over a bad tip in case it is being written. */
static void test_any_changed_tip_byte_fails(void)
{
    g_auto(Scratch) scratch = scratch_new();
    add_entries(&scratch, 3);
    g_auto(AuditFiles) files = AUDIT_FILES_CLOSED;
    g_assert_true(audit_files_open(scratch.folder, O_RDONLY, &files, NULL));
    g_autoptr(AuditKey) key = audit_key_read(files.key, NULL);
    g_autoptr(GString) text = load(scratch.tip);

    AuditPosition tip;
    for (size_t bit = 0; bit < text->len * 8; bit++) {
        g_autofree uint8_t *copy = g_memdup2(text->str, text->len);
        copy[bit / 8] ^= 1 << bit % 8;
        g_assert_false(audit_tip_parse(reader_of(copy, text->len), key, &tip));
    }
    g_assert_true(audit_tip_parse(reader_of(text->str, text->len), key, &tip));
    store(scratch.tip, g_string_append_c(text, '\n'));
    assert_open_refused(&scratch, AUDIT_TIP_FILE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tamperings); i++)
        g_test_add_data_func(tamperings[i].name, &tamperings[i], test_tampering);
    g_test_add_data_func("/audit/missing/log", AUDIT_LOG_FILE, test_missing_file);
    g_test_add_data_func("/audit/missing/tip", AUDIT_TIP_FILE, test_missing_file);
    g_test_add_data_func("/audit/missing/key", AUDIT_KEY_FILE, test_missing_file);
    g_test_add_func("/audit/missing/key-and-entries", test_emptied_log_without_key_is_not_new);
    g_test_add_data_func("/audit/any-byte/log", AUDIT_LOG_FILE, test_any_changed_byte_fails);
    g_test_add_data_func("/audit/any-byte/key", AUDIT_KEY_FILE, test_any_changed_byte_fails);
    g_test_add_func("/audit/any-byte/tip", test_any_changed_tip_byte_fails);
    g_test_add_func("/audit/tamper/under-a-writer", test_truncation_under_a_running_writer);
    g_test_add_func("/audit/tamper/every-cut", test_every_cut_fails);
    g_test_add_func("/audit/tamper/diverged-copies", test_diverged_copies_do_not_mix);
    g_test_add_func("/audit/tamper/no-newline", test_forgery_without_newline_is_not_a_crash);
    g_test_add_func("/audit/hostile-text", test_hostile_text_round_trips);
    g_test_add_func("/audit/limits", test_limits);
    g_test_add_func("/audit/one-writer", test_one_writer_at_a_time);
    g_test_add_func("/audit/conceal", test_conceal);
    g_test_add_func("/audit/fixture", test_fixture_verifies);
    g_test_add_func("/audit/query", test_query);
    return g_test_run();
}
