#include <signal.h>
#include <sys/resource.h>

#include "base/file.h"
#include "daemon/gate.h"
#include "daemon/process.h"

typedef struct {
    char *folder;
    Gate gate;
} Fixture;

/* What the log held when the operation ran; NULL if it did not run. */
static char *log_when_run;
static const char *log_folder;

static char *read_log(void)
{
    g_autofree char *path = g_build_filename(log_folder, "audit", "audit.jsonl", NULL);
    return file_read(path, 1 << 20, NULL, NULL);
}

static json_t *operate(Engine *engine, const char *name, const json_t *args, GError **error)
{
    log_when_run = read_log();
    if (json_get_bool(args, "refuse"))
        return fail_null(error, "test.denied", "refused hunter2");
    return json_pack("{s:s, s:{s:s}}", "name", "made", "env", "KEY", "hunter2");
}

static const Route acting = { "POST", "/act", CLASS_CONTAINED, "test.act", operate };

static void set_up(Fixture *fixture, const void *unused)
{
    log_folder = fixture->folder = g_dir_make_tmp("kosa8-gate-XXXXXX", NULL);
    g_autofree char *audit = g_build_filename(fixture->folder, "audit", NULL);
    fixture->gate = gate_for_this_user(audit_log_open(audit, NULL));
    g_assert_nonnull(fixture->gate.audit);
}

static void tear_down(Fixture *fixture, const void *unused)
{
    audit_log_free(fixture->gate.audit);
    path_remove(fixture->folder, NULL);
    g_free(fixture->folder);
    g_clear_pointer(&log_when_run, g_free);
}

static bool perform(const Fixture *fixture, const char *args_text, GError **error)
{
    g_autoptr(json_t) args = json_parse(args_text, strlen(args_text), NULL);
    Request request = { .args = args };
    g_autoptr(json_t) result =
        gate_perform(&fixture->gate, &fixture->gate.owner, &acting, &request, error);
    return result != NULL;
}

static void test_intent_comes_first(Fixture *fixture, const void *unused)
{
    g_autoptr(GError) error = NULL;
    g_assert_true(perform(fixture, "{}", &error));
    g_assert_nonnull(strstr(log_when_run, "test.act"));
    g_assert_null(strstr(log_when_run, "made"));
    g_autofree char *log = read_log();
    g_assert_nonnull(strstr(log + strlen(log_when_run), "\"made\""));
}

static void test_no_log_no_action(Fixture *fixture, const void *unused)
{
    struct rlimit before;
    g_assert_no_errno(getrlimit(RLIMIT_FSIZE, &before));
    signal(SIGXFSZ, SIG_IGN);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, before.rlim_max }));
    g_autoptr(GError) error = NULL;
    bool done = perform(fixture, "{}", &error);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &before));
    g_assert_false(done);
    g_assert_null(log_when_run);
    g_assert_nonnull(strstr(error->message, "nothing was done"));
}

static void test_values_are_concealed(Fixture *fixture, const void *unused)
{
    static const char *const requests[] = {
        "{\"argv\": [\"curl\", \"-u\", \"me:hunter2\"]}",
        "{\"argv\": [\"KEY=hunter2 make\"]}",
        "{\"env\": {\"name\": \"hunter2\"}}",
        "{\"env\": [\"KEY=hunter2\"]}",
        "{\"a_new_field\": [{\"nested\": \"hunter2\"}]}",
        "{\"network\": {\"allow\": [\"a.test\"], \"proxy\": \"http://me:hunter2@proxy.test\"}}",
        "{\"routes\": [{\"secret\": \"hunter2\", \"upstream\": \"https://me:hunter2@a.test\"}]}",
        "{\"refuse\": true}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        g_autoptr(GError) error = NULL;
        g_clear_pointer(&log_when_run, g_free);
        g_assert_cmpint(perform(fixture, requests[i], &error), ==, !strstr(requests[i], "refuse"));
    }
    g_autofree char *log = read_log();
    g_assert_null(strstr(log, "hunter2"));
    g_assert_nonnull(strstr(log, "\"curl\""));
    g_assert_nonnull(strstr(log, "\"a.test\""));
    g_assert_nonnull(strstr(log, "\"denied\""));
}

static void test_another_user_is_refused(Fixture *fixture, const void *unused)
{
    g_assert_true(gate_admit(&fixture->gate, &fixture->gate.owner, NULL));
    Caller stranger = { .uid = fixture->gate.owner.uid + 1, .name = "stranger" };
    g_autoptr(GError) error = NULL;
    g_assert_false(gate_admit(&fixture->gate, &stranger, &error));
    g_assert_true(error_is(error, "daemon.denied"));
    g_autofree char *log = read_log();
    g_assert_nonnull(strstr(log, "stranger"));
}

static void test_bad_tables_are_refused(void)
{
    static const struct {
        Route route;
        const char *fault;
    } cases[] = {
        { { "POST", "/new", .action = "test.new", .operation = operate }, "has no class" },
        { { "POST", "/new", CLASS_DESTRUCTIVE, NULL, operate }, "has no audit action" },
        { { "POST", "/new", CLASS_READ, NULL, operate }, "is not a GET" },
        { { "GET", "/new", CLASS_READ }, "exactly one" },
        { { "POST", "/act", CLASS_CONTAINED, "test.act", operate }, "twice" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const Route table[] = { acting, cases[i].route, { 0 } };
        g_autoptr(GError) error = NULL;
        g_assert_false(routes_check(table, &error));
        g_assert_nonnull(strstr(error->message, cases[i].fault));
    }
    g_assert_true(routes_check((const Route[]){ acting, { 0 } }, NULL));
}

static void test_matching(void)
{
    static const Route table[] = { { "GET", "/s/{name}" }, { "GET", "/s/{name}/p/{item}" }, { 0 } };
    static const struct {
        const char *path, *name, *item, *code;
    } cases[] = {
        { "/s/a", "a" },
        { "/s/a%2Fp%2Fb", "a/p/b" },
        { "/s/a/p/80", "a", "80" },
        { "/s/a/", .code = "route.not_found" },
        { "/s/a/p/80/x", .code = "route.not_found" },
        { "/s/", .code = "name.invalid" },
        { "/s/a%00b", .code = "name.invalid" },
        { "/s/%ff", .code = "name.invalid" },
        { "/s/%2", .code = "name.invalid" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *name = NULL, *item = NULL;
        g_autoptr(GError) error = NULL;
        const Route *route = routes_find(table, "GET", cases[i].path, &name, &item, &error);
        g_assert_cmpstr(route ? NULL : error_code(error), ==, cases[i].code);
        g_assert_cmpstr(name, ==, cases[i].name);
        g_assert_cmpstr(item, ==, cases[i].item);
    }
}

static void test_query(void)
{
    g_autoptr(json_t) args = route_parse_query("a=true&b=-3&c=x%26y&d=", NULL);
    g_autofree char *text = json_canonical(args);
    g_assert_cmpstr(text, ==, "{\"a\":true,\"b\":-3,\"c\":\"x&y\",\"d\":\"\"}");
    g_assert_null(route_parse_query("force=false&force=true", NULL));
    g_assert_null(route_parse_query("force", NULL));
    g_assert_null(route_parse_query("a=%ff", NULL));
}

static void test_kept_variables(void)
{
    g_assert_true(process_keeps_variable("PATH=/bin"));
    g_assert_true(process_keeps_variable("KOSA8_ACCEL=tcg"));
    g_assert_false(process_keeps_variable("PATHS=/bin"));
    g_assert_false(process_keeps_variable("ANTHROPIC_API_KEY=x"));
    g_assert_false(process_keeps_variable("KOSA8_KEY_PASSPHRASE=x"));
    g_assert_false(process_keeps_variable("HTTPS_PROXY=http://me:x@proxy.test"));
}

static void add(const char *path, void (*test)(Fixture *, const void *))
{
    g_test_add(path, Fixture, NULL, set_up, test, tear_down);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    add("/gate/intent-comes-first", test_intent_comes_first);
    add("/gate/no-log-no-action", test_no_log_no_action);
    add("/gate/values-are-concealed", test_values_are_concealed);
    add("/gate/another-user-is-refused", test_another_user_is_refused);
    g_test_add_func("/routes/bad-tables-are-refused", test_bad_tables_are_refused);
    g_test_add_func("/routes/matching", test_matching);
    g_test_add_func("/routes/query", test_query);
    g_test_add_func("/process/kept-variables", test_kept_variables);
    return g_test_run();
}
