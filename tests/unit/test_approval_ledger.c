/* The ledger as time passes, as it fills, and as its database or its log fails. */
#include <time.h>
#include <unistd.h>

#include "approval_support.h"
#include "sqlite_faults.h"

static const int enough[] = { FIRST, SECOND, END };

/* Replaces GLib's clock. */
static int64_t clock_shift;

gint64 g_get_real_time(void)
{
    return time(NULL) * G_USEC_PER_SEC + clock_shift;
}

/* Only a power cut could tell that nothing reaches the disk. */
int fsync(int fd)
{
    return 0;
}

int fdatasync(int fd)
{
    return 0;
}

static void assert_states(const Host *host, const Caller *caller, const char *expected)
{
    g_autoptr(json_t) list = ledger_list(host->ledger, caller, NULL);
    g_autoptr(GString) states = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(list); i++)
        g_string_append(states, json_get_string(json_array_get(list, i), "state"));
    g_assert_cmpstr(states->str, ==, expected);
}

static void test_who_sees_an_approval(Host *host, const void *unused)
{
    static const struct {
        Caller caller;
        const char *states;
    } rows[] = {
        { { .email = "me@example.test" }, "granted" },
        { { .email = "" }, "granted" },
        { { .email = "first@example.test" }, "" },
        { { CALLER_AUDITOR, .email = "first@example.test" }, "granted" },
    };
    approval_record_free(granted(host));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        assert_states(host, &rows[i].caller, rows[i].states);
}

static void test_life_of_an_approval(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    clock_shift = 2 * G_TIME_SPAN_HOUR;
    assert_states(host, &operator_, "expired");
    clock_shift = -G_TIME_SPAN_DAY;
    expect_refusal(spend(host, record, "a"), "approval.denied", "still to come");
    clock_shift = 0;

    g_autoptr(json_t) step = removal_of("a");
    const Caller tenant = { .name = "me", .email = "me@example.test", .owner = "me@example.test" };
    g_assert_null(spend_as(host, &tenant, record->id, step));
    g_assert_cmpuint(count_in_log(host, "\"owner\":\"me@example.test\""), ==, 1);
    g_assert_true(ledger_check_unspent(host->ledger, record->id, NULL));
    g_assert_null(spend(host, record, "b"));
    g_assert_false(ledger_check_unspent(host->ledger, record->id, NULL));
    assert_states(host, &operator_, "spent");

    /* The next grant removes it, and its expiry then stops a replay. */
    clock_shift = 8 * G_TIME_SPAN_DAY;
    approval_record_free(granted(host));
    assert_states(host, &operator_, "granted");
    expect_refusal(grant(host, record), "approval.denied", "expired");
    clock_shift = 0;
}

static void test_a_full_ledger(Host *host, const void *unused)
{
    g_autoptr(json_t) entries = json_object();
    while (json_object_size(entries) < 4095) {
        g_autofree char *id = g_strdup_printf("%zu", json_object_size(entries));
        json_object_set_new(entries, id, json_object());
    }
    g_assert_true(store_put_all(host->store, "approval", entries, NULL));
    approval_record_free(granted(host));
    g_autoptr(ApprovalRecord) record = new_record(host, HOUR_MS, enough);
    expect_refusal(grant(host, record), "approval.busy", "4096 approvals");
}

static void test_no_policy_no_approvers(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    policy_unref(host->policy);
    host->policy = policy_blank();
    expect_refusal(spend(host, record, "a"), "approval.denied", "no policy is installed");
}

static void test_an_entry_serves_only_under_its_id(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = granted(host);
    g_autoptr(json_t) entry = store_peek(host->store, "approval", record->id);
    g_assert_true(store_put(host->store, "approval", "copy", entry, NULL));
    g_autoptr(json_t) step = removal_of("a");
    expect_refusal(spend_as(host, &operator_, "copy", step), "approval.denied", "someone else's");
}

static void test_no_log_no_grant(Host *host, const void *unused)
{
    g_autofree char *log = g_build_filename(host->folder, "audit", "audit.jsonl", NULL);
    g_assert_no_errno(unlink(log));
    g_autoptr(ApprovalRecord) record = new_record(host, HOUR_MS, enough);
    expect_refusal(grant(host, record), "audit.damaged", "missing");
    assert_states(host, &operator_, "");
}

static void test_opening_fails_at_each_call(Host *host, const void *unused)
{
    int call = 1;
    for (bool failed = true; failed; call++) {
        g_assert_true(store_put(host->store, "approval-host", "key", NULL, NULL));
        sqlite_fail_at(call, SQLITE_IOERR);
        g_autoptr(Ledger) ledger = open_ledger(host, host->folder);
        failed = sqlite_has_failed();
        g_assert_cmpint(ledger == NULL, ==, failed);
    }
    g_assert_cmpint(call, >, 4);

    sqlite_fail_at(1, SQLITE_IOERR);
    g_assert_null(ledger_list(host->ledger, &operator_, NULL));
}

/* What is refused leaves nothing behind, so trying again ends in one grant and one spend. */
static void test_granting_and_spending_fail_at_each_call(Host *host, const void *unused)
{
    g_autoptr(ApprovalRecord) record = new_record(host, HOUR_MS, enough);
    for (int spends = 0; spends <= 1; spends++) {
        int call = 1;
        for (bool failed = true; failed; call++) {
            g_assert_cmpint(ledger_check_unspent(host->ledger, record->id, NULL), ==, spends);
            g_assert_cmpuint(count_in_log(host, "approval.consumed"), ==, 0);
            sqlite_fail_at(call, SQLITE_IOERR);
            g_autoptr(GError) refusal = spends ? spend(host, record, "a") : grant(host, record);
            failed = sqlite_has_failed();
            g_assert_cmpint(refusal != NULL, ==, failed);
        }
        g_assert_cmpint(call, >, 4);
    }
    expect_refusal(spend(host, record, "a"), "approval.denied", "has been spent");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(Host *host, const void *unused);
    } tests[] = {
        { "/ledger/who-sees-an-approval", test_who_sees_an_approval },
        { "/ledger/life-of-an-approval", test_life_of_an_approval },
        { "/ledger/full", test_a_full_ledger },
        { "/ledger/no-policy-no-approvers", test_no_policy_no_approvers },
        { "/ledger/only-under-its-id", test_an_entry_serves_only_under_its_id },
        { "/ledger/no-log-no-grant", test_no_log_no_grant },
        { "/ledger/failure/opening", test_opening_fails_at_each_call },
        { "/ledger/failure/granting-and-spending", test_granting_and_spending_fail_at_each_call },
    };
    g_test_init(&argc, &argv, NULL);
    generate_keys();
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, Host, NULL, set_up, tests[i].run, tear_down);
    return g_test_run();
}
