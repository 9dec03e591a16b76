#include <signal.h>
#include <sys/resource.h>

#include "approval_support.h"

#define RACERS 50

typedef struct {
    const char *name;
    int signers[4];
    const char *changes, *reason;
} Shortfall;

static const Shortfall shortfalls[] = {
    { "nobody", { END }, "{}", "2 approvers, of first@example.test, third@example.test, second@" },
    { "one", { FIRST, END }, "{}", "1 approver, of third@example.test, second@example.test" },
    { "self-with-second-key", { FIRST, REQUESTER_AGAIN, END }, "{}", "is the requester" },
    { "one-person-twice", { FIRST, FIRST_AGAIN, END }, "{}", "counts only once" },
    { "not-an-approver", { FIRST, BYSTANDER, END }, "{}", "is not an approver" },
    { "unlisted", { FIRST, STRANGER, END }, "{}", "has 1 of 2" },
    { "denied",
      { FIRST, SECOND, END },
      "{\"denied_signers\": [\"Second@example.test\"]}",
      "has 1 of 2" },
};

static void test_shortfall(Host *host, const void *data)
{
    const Shortfall *shortfall = data;
    set_policy(host, shortfall->changes, true);
    g_autoptr(ApprovalRecord) record = new_record(host, HOUR_MS, shortfall->signers);
    expect_refusal(grant(host, record), "approval.required", shortfall->reason);
    expect_refusal(spend(host, record, "a"), "approval.denied", "granted no approval");
    g_assert_cmpuint(count_in_log(host, "approval.granted"), ==, 0);
}

static void test_requester_must_be_who_it_says(Host *host, const void *unused)
{
    g_autoptr(json_t) steps = json_pack("[o]", removal_of("a"));
    const ApprovalDraft draft = { ledger_host(host->ledger), steps, "bystander@example.test", NULL,
                                  HOUR_MS };
    for (const int *key = (const int[]){ REQUESTER, STRANGER, END }; *key != END; key++) {
        g_autoptr(ApprovalRecord) record = approval_record_new(&draft, keys[*key], NULL);
        g_assert_true(approval_record_sign(record, keys[REQUESTER_AGAIN], NULL));
        g_assert_true(approval_record_sign(record, keys[FIRST], NULL));
        expect_refusal(grant(host, record), "signer.denied", "");
    }
}

static void test_each_step_is_spent_once(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    g_assert_null(spend(host, record, "b"));
    expect_refusal(spend(host, record, "b"), "approval.denied", "has been spent");
    expect_refusal(grant(host, record), "approval.denied", "submitted already");
    g_assert_true(approval_record_sign(record, keys[THIRD], NULL));
    expect_refusal(grant(host, record), "approval.denied", "submitted already");

    ledger_free(host->ledger);
    host->ledger = open_ledger(host, host->folder);
    expect_refusal(spend(host, record, "b"), "approval.denied", "has been spent");
    g_assert_null(spend(host, record, "a"));
    expect_refusal(spend(host, record, "a"), "approval.denied", "has been spent");
    g_assert_cmpuint(count_in_log(host, "approval.consumed"), ==, 2);
}

static void test_any_change_to_the_step_is_refused(Host *host, const void *unused)
{
    static const char *const changes[][2] = {
        { "{\"arguments\": {\"force\": true}}", "argument 'force'" },
        { "{\"bound\": [{\"kind\": \"sandbox\", \"name\": \"a\", \"identity\": \"2\"}]}",
          "sandbox a is not the one" },
        { "{\"name\": \"c\"}", "another target" },
        { "{\"agent\": \"bot\"}", "another caller" },
        { "{\"effects\": []}", "something else" },
    };
    g_autoptr(ApprovalRecord) record = granted(host);
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        g_autoptr(json_t) step = removal_of("a");
        json_object_update_new(step, parse(changes[i][0]));
        expect_refusal(spend_as(host, &operator_, record->id, step), "approval.denied",
                       changes[i][1]);
    }
    g_assert_null(spend(host, record, "a"));
}

static void test_only_the_requester_spends(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    g_autoptr(json_t) step = removal_of("a");
    expect_refusal(spend_as(host, &(Caller){ .email = "first@example.test" }, record->id, step),
                   "approval.denied", "someone else's");
    g_assert_null(spend_as(host, &(Caller){ .email = "me@example.test" }, record->id, step));
}

static void test_the_current_policy_decides(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    set_policy(host, "{}", false);
    expect_refusal(spend(host, record, "a"), "approval.required", "has 1 of 2");
    set_policy(host, "{\"approvals\": {\"destructive\": 3}}", true);
    expect_refusal(spend(host, record, "a"), "approval.required", "has 2 of 3");
    set_policy(host, "{\"denied_signers\": [\"me@example.test\"]}", true);
    expect_refusal(spend(host, record, "a"), "signer.denied", "");
    set_policy(host, "{\"approvals\": {\"destructive\": 2, \"valid_for\": \"5m\"}}", true);
    expect_refusal(spend(host, record, "a"), "approval.denied", "lasts longer");
    set_policy(host, "{}", true);
    g_assert_null(spend(host, record, "a"));
}

static void test_expiry(Host *host, const void *unused)
{
    const int signers[] = { FIRST, SECOND, END };
    g_autoptr(ApprovalRecord) late = new_record(host, -1, signers);
    expect_refusal(grant(host, late), "approval.denied", "expired");

    /* On a slow machine the grant itself may come too late, so allow longer each time. */
    for (int64_t life_ms = 200;; life_ms *= 2) {
        g_autoptr(ApprovalRecord) record = new_record(host, life_ms, signers);
        g_autoptr(GError) refusal = grant(host, record);
        g_assert_cmpint(life_ms, <, 60000);
        if (refusal)
            continue;
        g_usleep((gulong)MAX(record->expires - g_get_real_time() + 1000, 0));
        expect_refusal(spend(host, record, "a"), "approval.denied", "expired");
        return;
    }
}

static void test_a_copied_home_is_another_host(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    g_autoptr(ApprovalRecord) other = new_record(host, HOUR_MS, (const int[]){ FIRST, THIRD, END });
    ledger_free(host->ledger);
    host->ledger = open_ledger(host, "/elsewhere");
    expect_refusal(spend(host, record, "a"), "approval.denied", "another host");
    expect_refusal(grant(host, other), "approval.denied", "another host");
}

static void test_no_log_no_spend(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    /* The log grows past the limit, under which the database can still be written. */
    g_autofree char *filler = g_strnfill(512 << 10, 'x');
    const AuditEvent event = { "human", "operator", "test.fill", filler, "ok" };
    g_assert_true(audit_log_append(host->audit, &event, NULL, NULL));
    struct rlimit before;
    g_assert_no_errno(getrlimit(RLIMIT_FSIZE, &before));
    signal(SIGXFSZ, SIG_IGN);
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 500 << 10, before.rlim_max }));
    GError *refusal = spend(host, record, "a");
    g_assert_no_errno(setrlimit(RLIMIT_FSIZE, &before));
    expect_refusal(refusal, "host.io", "audit");
}

typedef struct {
    const Host *host;
    const ApprovalRecord *record;
    GRWLock start;
} Race;

static void *race_to_spend(void *data)
{
    Race *race = data;
    g_rw_lock_reader_lock(&race->start);
    g_rw_lock_reader_unlock(&race->start);
    return spend(race->host, race->record, "a");
}

static void test_racing_spends(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    Race race = { host, record };
    GThread *racers[RACERS];
    g_rw_lock_writer_lock(&race.start);
    for (size_t i = 0; i < RACERS; i++)
        racers[i] = g_thread_new("racer", race_to_spend, &race);
    g_rw_lock_writer_unlock(&race.start);
    unsigned winners = 0;
    for (size_t i = 0; i < RACERS; i++) {
        g_autoptr(GError) refusal = g_thread_join(racers[i]);
        winners += !refusal;
    }
    g_rw_lock_clear(&race.start);
    g_assert_cmpuint(winners, ==, 1);
    g_assert_cmpuint(count_in_log(host, "approval.consumed"), ==, 1);
}

static void test_signatures_do_not_move(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) signed_one = granted(host);
    g_autoptr(ApprovalRecord) other = new_record(host, HOUR_MS, (const int[]){ END });
    g_assert_false(approval_record_merge(other, signed_one, NULL));
    json_object_set(other->json, "approvers", json_object_get(signed_one->json, "approvers"));
    expect_refusal(grant(host, other), "approval.damaged", "does not match");
}

static void test_approved_in_advance(void)
{
    static const struct {
        const char *action, *values;
        int64_t needed;
    } effects[] = {
        { "sandbox.egress", "[\"a.example.test\", \"registry.test:8443\"]", 0 },
        { "sandbox.egress", "[\"a.example.test\", \"other.test\"]", 1 },
        { "sandbox.egress", "[\"private:a.example.test\"]", 1 },
        { "sandbox.egress", "[\"a.example.test:22\"]", 1 },
        { "sandbox.egress", "[\"any\"]", 1 },
        { "sandbox.egress", "[]", 1 },
        { "secret.set", "[\"TOKEN@git.example.test\"]", 0 },
        { "secret.set", "[\"TOKEN@git.example.test.evil.test\"]", 1 },
        { "secret.set", "[\"TOKEN@a.example.test/v1\"]", 0 },
        { "secret.set", "[\"TOKEN@evil.test/.example.test\"]", 1 },
        { "sandbox.port.add", "[\"80:80\"]", 0 },
        { "sandbox.share", "[\"/\"]", 1 },
    };
    g_autoptr(Policy) policy =
        new_policy("{\"approved_in_advance\": [{\"action\": \"sandbox.port.add\"},"
                   "{\"action\": \"sandbox.egress\", \"only\": [\"*.example.test\"]},"
                   "{\"action\": \"sandbox.egress\", \"only\": [\"registry.test:8443\"]},"
                   "{\"action\": \"secret.set\", \"only\": [\"TOKEN@*.example.test\"]}]}",
                   true);
    for (size_t i = 0; i < G_N_ELEMENTS(effects); i++) {
        g_autoptr(json_t) step =
            json_pack("{s[{ss ss so}]}", "effects", "action", effects[i].action, "class",
                      "escalating", "values", parse(effects[i].values));
        g_test_message("%s", effects[i].values);
        g_assert_cmpint(quorum_for_step(policy, step), ==, effects[i].needed);
        g_assert_cmpint(quorum_is_waived(policy, step), ==, effects[i].needed == 0);
    }
}

static void test_pins(void)
{
    g_autoptr(json_t) step = removal_of("a");
    pins_set(json_object_get(step, "bound"));
    g_assert_true(pin_check("sandbox", "a", "1", NULL));
    g_assert_false(pin_check("sandbox", "a", "2", NULL));
    g_assert_true(pin_check("sandbox", "b", "2", NULL));
    pins_set(NULL);
    g_assert_true(pin_check("sandbox", "a", "2", NULL));
}

static char *read_fixture(const char *name)
{
    g_autofree char *path = g_test_build_filename(G_TEST_DIST, "fixtures/approval-v1", name, NULL);
    return file_read_text(path, 1 << 20, NULL);
}

static void test_version_1_opens(void)
{
    g_autofree char *text = read_fixture("request.json"), *rules = read_fixture("policy.json");
    g_autoptr(json_t) json = parse(text);
    g_autoptr(ApprovalRecord) record = approval_record_parse(json, NULL);
    g_autoptr(Policy) policy = policy_parse("fixture", rules, NULL);
    g_autoptr(json_t) verdict = quorum_check(policy, record, NULL);
    g_assert_cmpuint(json_array_size(json_object_get(verdict, "approvers")), ==, 2);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(Host *host, const void *unused);
    } tests[] = {
        { "/approval/requester-must-be-who-it-says", test_requester_must_be_who_it_says },
        { "/approval/each-step-is-spent-once", test_each_step_is_spent_once },
        { "/approval/any-change-is-refused", test_any_change_to_the_step_is_refused },
        { "/approval/only-the-requester-spends", test_only_the_requester_spends },
        { "/approval/the-current-policy-decides", test_the_current_policy_decides },
        { "/approval/expiry", test_expiry },
        { "/approval/a-copied-home-is-another-host", test_a_copied_home_is_another_host },
        { "/approval/no-log-no-spend", test_no_log_no_spend },
        { "/approval/racing-spends", test_racing_spends },
        { "/approval/signatures-do-not-move", test_signatures_do_not_move },
    };
    g_test_init(&argc, &argv, NULL);
    generate_keys();
    for (size_t i = 0; i < G_N_ELEMENTS(shortfalls); i++) {
        g_autofree char *path = g_strconcat("/approval/too-few/", shortfalls[i].name, NULL);
        g_test_add(path, Host, &shortfalls[i], set_up, test_shortfall, tear_down);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, Host, NULL, set_up, tests[i].run, tear_down);
    g_test_add_func("/approval/approved-in-advance", test_approved_in_advance);
    g_test_add_func("/approval/pins", test_pins);
    g_test_add_func("/approval/version-1-opens", test_version_1_opens);
    return g_test_run();
}
