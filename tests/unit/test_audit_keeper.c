/* The threads that forward and retire entries. This program also plays kosa8-forward. */
#include "system_faults.h"

#include "audit/keeper.h"
#include "audit/keeper/batch.h"
#include "audit_home.h"
#include "stopped_clock.h"

#define GATHER_MS 500
#define SEND_MS 70000
#define SINK(rest) "'sinks': [{'name': 'a', 'url': 'https://logs.test', " rest "}]"
#define HTTPS "{" SINK("'type': 'https'") "}"

typedef struct {
    Home home;
    AuditKeeper *keeper;
} Site;

static char *programs_folder;

/* Replaces GLib's, from which the product learns where its programs are. */
gchar *g_file_read_link(const gchar *path, GError **error)
{
    return g_build_filename(programs_folder, "kosa8d", NULL);
}

/* Adds its input to the file "received", or does as the file "mood" says. */
static int forward(const char *program)
{
    g_autofree char *folder = g_path_get_dirname(program);
    g_assert_no_errno(chdir(folder));
    g_autofree char *mood = file_read("mood", 100, NULL, NULL);
    if (g_strcmp0(mood, "hang") == 0)
        pause();
    if (mood && *mood)
        return fputs(mood, stderr) < 0 ? 2 : 1;
    auto_fd received = open("received", O_WRONLY | O_CREAT | O_APPEND, 0600);
    char block[65536];
    for (ssize_t size; (size = read(STDIN_FILENO, block, sizeof block)) > 0;)
        g_assert_true(fd_write_all(received, block, (size_t)size, DEADLINE_NEVER));
    return 0;
}

static void put(const Site *site, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(site->home.folder, name, NULL);
    g_assert_true(text ? g_file_set_contents(path, text, -1, NULL) : path_remove(path, NULL));
}

static unsigned count_in(const Site *site, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(site->home.folder, name, NULL);
    g_autoptr(GString) whole = load(path);
    return g_string_replace(whole, text, text, 0);
}

static void set_up(Site *site, const void *unused)
{
    site->home = home_with(0);
    site->keeper = audit_keeper_new(site->home.log, site->home.folder);
    programs_folder = site->home.folder;
    stopped_clock.busy_ms = SEND_MS;
    g_autofree char *self = realpath("/proc/self/exe", NULL);
    g_autofree char *program = g_build_filename(programs_folder, "kosa8-forward", NULL);
    g_assert_no_errno(symlink(self, program));
    put(site, "received", "");
}

static void tear_down(Site *site, const void *unused)
{
    audit_keeper_free(site->keeper);
    home_clear(&site->home);
}

static bool configure(const Site *site, const char *settings)
{
    g_autoptr(json_t) json = settings ? json_of(settings) : NULL;
    return audit_keeper_configure(site->keeper, json, "test", NULL);
}

static void assert_sink(const Site *site, int64_t delivered, int64_t checkpointed,
                        const char *problem)
{
    rest_of("sink");
    g_autoptr(json_t) status = audit_keeper_status(site->keeper, NULL);
    const json_t *sink = json_array_get(json_object_get(status, "sinks"), 0);
    const char *said = json_get_string(sink, "error");
    g_assert_cmpstr(said && problem && strstr(said, problem) ? problem : said, ==, problem);
    g_assert_cmpint(json_get_integer(sink, "delivered", -1), ==, delivered);
    g_assert_cmpint(json_get_integer(sink, "checkpointed", -1), ==, checkpointed);
}

static void test_entries_go_at_once_and_checkpoints_in_time(Site *site, const void *unused)
{
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 1, 1, NULL);
    g_assert_cmpint(rest_of("sink"), ==, REST_FOR_EVER);
    append(site->home.log, "dev");
    pass_rest("sink", GATHER_MS);
    assert_sink(site, 2, 1, NULL);
    pass_rest("sink", 60000 - GATHER_MS);
    pass_rest("sink", GATHER_MS);
    assert_sink(site, 2, 2, NULL);

    /* The same settings log nothing and send nothing again. Removing the sink is sent to it. */
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 2, 2, NULL);
    g_assert_true(configure(site, NULL));
    g_assert_cmpuint(count_in(site, "received", "\"seq\":"), ==, 3);
    g_assert_cmpuint(count_in(site, "received", "\"root\":"), ==, 3);
    g_autoptr(json_t) checkpoint = audit_keeper_checkpoint(site->keeper, NULL);
    g_assert_cmpint(json_get_integer(checkpoint, "size", 0), ==, 3);
}

static void test_a_failing_sink_is_retried_ever_more_slowly(Site *site, const void *unused)
{
    static const struct {
        int64_t rest_ms;
        const char *mood, *problem;
    } rows[] = {
        { 1000, "refused\033", "refused\\" }, { 2000, " ", "without saying why" },
        { 4000, "refused", "refused" },       { 8000, "refused", "refused" },
        { 16000, "refused", "refused" },      { 30000, "refused", "refused" },
    };
    put(site, "mood", "refused");
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 0, 0, "refused");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        put(site, "mood", rows[i].mood);
        pass_rest("sink", rows[i].rest_ms);
        assert_sink(site, 0, 0, rows[i].problem);
    }
    put(site, "mood", "hang");
    stopped_clock.busy_ms = 0;
    pass_rest("sink", 30000);
    pass_rest("sink", SEND_MS);
    assert_sink(site, 0, 0, "did not answer in time");

    stopped_clock.busy_ms = SEND_MS;
    put(site, "mood", NULL);
    pass_rest("sink", 30000);
    assert_sink(site, 2, 2, NULL);
    g_assert_cmpuint(count_in(site, "audit/" AUDIT_LOG_FILE, "audit.forward"), ==, 2);
}

static void *stop(void *keeper)
{
    audit_keeper_stop(keeper);
    return NULL;
}

static void test_a_hung_sink_does_not_hold_up_the_end(Site *site, const void *unused)
{
    put(site, "mood", "hang");
    stopped_clock.busy_ms = 0;
    g_assert_true(configure(site, HTTPS));
    g_assert_cmpint(rest_of("sink"), ==, SEND_MS);
    GThread *stopper = g_thread_new("stopper", stop, site->keeper);
    while (rest_of("sink") == SEND_MS)
        continue;
    g_assert_cmpint(rest_of("sink"), ==, 3000);
    stopped_clock.now_ms += 3000;
    g_thread_join(stopper);
    g_assert_cmpuint(count_in(site, "audit/" AUDIT_LOG_FILE, "\"failed\""), ==, 1);
}

/* However a turn fails, the entries arrive in the end, and none is skipped. */
static void test_a_failure_of_the_host_is_retried(Site *site, const void *unused)
{
    static const struct {
        const char *function;
        int call;
    } rows[] = { { "open", 1 },  { "opendir", 1 }, { "memfd_create", 1 }, { "memfd_create", 2 },
                 { "write", 1 }, { "lseek", 1 },   { "rename", 1 } };
    g_assert_true(configure(site, "{'checkpoint_every': '1h', " SINK("'type': 'https'") "}"));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        rest_of("sink");
        int64_t last = (int64_t)append(site->home.log, "dev");
        rest_of("sink");
        system_fail_at(rows[i].call, rows[i].function, EIO);
        pass_rest("sink", GATHER_MS);
        g_assert_true(system_has_failed());
        assert_sink(site, last - 1, 1, g_strerror(EIO));
        pass_rest("sink", 1000);
        pass_rest("sink", GATHER_MS);
        assert_sink(site, last + 2, 1, NULL);
    }
    for (unsigned sequence = 1; sequence <= 1 + 3 * G_N_ELEMENTS(rows); sequence++) {
        g_autofree char *text = g_strdup_printf("\"seq\":%u,", sequence);
        g_assert_cmpuint(count_in(site, "received", text), >=, 1);
    }
}

static void test_a_missing_helper(Site *site, const void *unused)
{
    put(site, "kosa8-forward", NULL);
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 0, 0, "cannot start");
}

static void test_entries_go_even_without_a_checkpoint(Site *site, const void *unused)
{
    put(site, "keys", "in the folder's way");
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 1, 0, "cannot create");
}

static void add_two_batches(const Site *site)
{
    g_autofree char *filler = g_strnfill(BATCH_SIZE, 'x');
    append(site->home.log, filler);
    append(site->home.log, "dev");
}

static void test_a_backlog_goes_in_batches(Site *site, const void *unused)
{
    add_two_batches(site);
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 3, 3, NULL);
    add_two_batches(site);
    audit_keeper_stop(site->keeper);
    g_assert_cmpuint(count_in(site, "received", "\"seq\":"), ==, 5);
    g_assert_cmpuint(count_in(site, "received", "\"root\":"), ==, 2);
}

static void test_severities(Site *site, const void *unused)
{
    static const char *const marks[] = { "denied|7|", "failed|5|", "configure ok|3|",
                                         "checkpoint - CEF:0|" };
    g_assert_true(audit_log_note(site->home.log, "a.b", NULL, "denied", NULL, NULL));
    g_assert_true(audit_log_note(site->home.log, "a.b", NULL, "failed", NULL, NULL));
    g_assert_true(configure(site, "{" SINK("'type': 'syslog', 'format': 'cef'") "}"));
    assert_sink(site, 3, 3, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        g_assert_cmpuint(count_in(site, "received", marks[i]), ==, 1);
    g_assert_cmpuint(count_in(site, "received", "<108>1 "), ==, 2);
    g_assert_cmpuint(count_in(site, "received", "<110>1 "), ==, 2);
}

/* Replaces GLib's clock, so that entries age as the test's time passes. */
gint64 g_get_real_time(void)
{
    return (INT64_C(1800000000000) + stopped_clock.now_ms) * 1000;
}

static void test_retention_waits_for_the_sink(Site *site, const void *unused)
{
    home_append(&site->home, 4);
    put(site, "mood", "refused");
    g_assert_true(configure(site, "{'retention': '2s', " SINK("'type': 'https'") "}"));
    for (int second = 0; second < 3; second++) {
        rest_of("sink");
        pass_rest("retention", 1000);
    }
    assert_sink(site, 0, 0, "refused");
    g_assert_cmpuint(assert_sound(&site->home.audit).retired, ==, 0);

    put(site, "mood", NULL);
    for (int second = 0; second < 5; second++) {
        rest_of("sink");
        pass_rest("retention", 1000);
    }
    g_assert_cmpuint(assert_sound(&site->home.audit).retired, >=, 3);
}

static void test_retention_outlasts_a_failure(Site *site, const void *unused)
{
    home_append(&site->home, 4);
    stopped_clock.now_ms += 2000;
    system_fail_at(1, "rename", EIO);
    g_assert_true(configure(site, "{'retention': '2s'}"));
    rest_of("retention");
    g_assert_true(system_has_failed());
    g_assert_cmpuint(assert_sound(&site->home.audit).retired, ==, 0);
    pass_rest("retention", 1000);
    g_assert_cmpuint(assert_sound(&site->home.audit).retired, ==, 3);
}

static void test_settings_that_cannot_take_effect(Site *site, const void *unused)
{
    static const struct {
        const char *settings, *function;
        int call;
    } rows[] = { { HTTPS, "write", 1 },
                 { HTTPS, "eventfd", 1 },
                 { HTTPS, "eventfd", 2 },
                 { "{'retention': '1h'}", "eventfd", 1 } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        system_fail_at(rows[i].call, rows[i].function, EMFILE);
        g_assert_false(configure(site, rows[i].settings));
        g_autoptr(json_t) status = audit_keeper_status(site->keeper, NULL);
        g_assert_cmpuint(json_array_size(json_object_get(status, "sinks")), ==, 0);
    }
    g_assert_true(configure(site, HTTPS));
    assert_sink(site, 3, 3, NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(Site *site, const void *unused);
    } tests[] = {
        { "/keeper/entries-and-checkpoints", test_entries_go_at_once_and_checkpoints_in_time },
        { "/keeper/retries", test_a_failing_sink_is_retried_ever_more_slowly },
        { "/keeper/hung-sink", test_a_hung_sink_does_not_hold_up_the_end },
        { "/keeper/failure-of-the-host", test_a_failure_of_the_host_is_retried },
        { "/keeper/missing-helper", test_a_missing_helper },
        { "/keeper/no-checkpoint", test_entries_go_even_without_a_checkpoint },
        { "/keeper/backlog", test_a_backlog_goes_in_batches },
        { "/keeper/severities", test_severities },
        { "/keeper/retention-waits-for-the-sink", test_retention_waits_for_the_sink },
        { "/keeper/retention-outlasts-a-failure", test_retention_outlasts_a_failure },
        { "/keeper/settings-without-effect", test_settings_that_cannot_take_effect },
    };
    if (g_getenv("KOSA8_SINK"))
        _exit(forward(argv[0]));
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, Site, NULL, set_up, tests[i].run, tear_down);
    return g_test_run();
}
