/* Each system call fails in turn: the log then gives the right answer or an honest error. */
#include "system_faults.h"

#include "audit/keeper.h"
#include "audit/keeper/batch.h"
#include "audit/keeper/notary.h"
#include "audit/listing.h"
#include "audit/range.h"
#include "audit_home.h"

/* Each describes what it read in `answer`. */
typedef bool Reading(Home *home, GString *answer, GError **error);

static bool verify(Home *home, GString *answer, GError **error)
{
    AuditReport report;
    bool sound = audit_verify(home->audit.folder, &report, error);
    g_string_printf(answer, "%u %s", (unsigned)report.retired, report.end.mac);
    return sound;
}

static bool list_with(const char *args, Home *home, AuditListener listener, GError **error)
{
    g_autoptr(json_t) json = json_of(args);
    return audit_list(home->audit.folder, json, &listener, error);
}

static bool list(Home *home, GString *answer, GError **error)
{
    return list_with("{'last': 9}", home, (AuditListener){ note_number, NULL, answer }, error);
}

static bool idle_once(void *answer)
{
    bool is_first = !strchr(((GString *)answer)->str, '.');
    g_string_append_c(answer, '.');
    return is_first;
}

static bool follow(Home *home, GString *answer, GError **error)
{
    return list_with("{'follow': true}", home, (AuditListener){ note_number, idle_once, answer },
                     error);
}

static bool advance(Home *home, GString *answer, GError **error)
{
    g_autoptr(AuditView) view = audit_view_open(home->audit.folder, error);
    if (!view)
        return false;
    AuditAnchor at = view->anchor;
    if (!audit_range_advance(view, &at, view->tip.sequence, NULL, NULL, error))
        return false;
    g_autofree char *peaks = merkle_peaks_hex(&at.tree);
    g_string_append(answer, peaks);
    return true;
}

static bool batch(Home *home, GString *answer, GError **error)
{
    g_autoptr(AuditView) view = audit_view_open(home->audit.folder, error);
    g_autoptr(json_t) sink = json_of("{'type': 'https'}");
    if (!view)
        return false;
    AuditPosition at = view->anchor.position;
    return batch_add_entries(answer, sink, view, &at, view->tip.sequence, error);
}

static bool status(Home *home, GString *answer, GError **error)
{
    g_autoptr(AuditKeeper) keeper = audit_keeper_new(home->log, home->folder);
    g_autoptr(json_t) json = audit_keeper_status(keeper, error);
    g_autofree char *text = json ? json_canonical(json) : NULL;
    g_string_assign(answer, text ? text : "");
    return json != NULL;
}

static void test_reading(const void *data)
{
    Reading *reading = *(Reading *const *)data;
    g_auto(Home) home = home_with(8);
    g_assert_true(home_retire(&home, 3, NULL));
    g_autoptr(GString) right = g_string_new(NULL);
    g_assert_true(reading(&home, right, NULL));

    unsigned refusals = 0;
    for (int call = 1;; call++) {
        g_autoptr(GString) answer = g_string_new(NULL);
        g_autoptr(GError) error = NULL;
        system_fail_at(call, NULL, EIO);
        bool answered = reading(&home, answer, &error);
        if (!system_has_failed())
            break;
        refusals += !answered;
        if (answered)
            g_assert_cmpmem(answer->str, answer->len, right->str, right->len);
        else
            g_assert_cmpstr(error_code(error), ==, "host.io");
    }
    g_assert_cmpuint(refusals, >=, 9);
}

typedef struct {
    const char *name;
    void (*prepare)(Home *home);
    bool (*act)(Home *home, GError **error);
    int number;
} Change;

static void five_entries(Home *home)
{
    home_append(home, 5);
}

static void a_write_cut_short(Home *home)
{
    home_append(home, 2);
    g_clear_pointer(&home->log, audit_log_free);
    g_autoptr(GString) text = load(home->audit.log);
    store(home->audit.log, g_string_append(text, "{\"v\":1,"));
}

static void a_crash_between_segments(Home *home)
{
    home_append(home, 2);
    g_clear_pointer(&home->log, audit_log_free);
    g_autofree char *closed = home_segment(home, 1);
    g_assert_no_errno(rename(home->audit.log, closed));
}

static bool open_and_append(Home *home, GError **error)
{
    home->log = home->log ? home->log : audit_log_open(home->audit.folder, error);
    if (home->log)
        audit_log_end_segment(home->log);
    return home->log && try_append(home->log, "dev", NULL, error);
}

static bool retire(Home *home, GError **error)
{
    return home_retire(home, 3, error);
}

static bool notarise(Home *home, GError **error)
{
    g_autoptr(Notary) notary = notary_new(home->folder);
    g_autoptr(json_t) json = notary_checkpoint(notary, 0, error);
    if (!json)
        return false;
    int calls_left = system_fault.countdown;
    system_fault.countdown = 0;
    AuditCheckpoint checkpoint;
    AuditReport report;
    g_assert_true(audit_checkpoint_parse(json, NULL, &checkpoint, NULL));
    g_assert_true(audit_verify_against(home->audit.folder, &checkpoint, &report, NULL));
    g_assert_cmpuint(checkpoint.size, ==, report.tip.sequence);
    system_fault.countdown = calls_left;
    return true;
}

static void a_shortcut(Home *home)
{
    home_append(home, 5);
    g_assert_true(notarise(home, NULL));
    home_append(home, 3);
}

static const Change changes[] = {
    { "create", NULL, open_and_append, EIO },
    { "create-on-a-full-disk", NULL, open_and_append, ENOSPC },
    { "recover", a_write_cut_short, open_and_append, EIO },
    { "recover-between-segments", a_crash_between_segments, open_and_append, ENOSPC },
    { "retire", five_entries, retire, EIO },
    { "notarise", a_shortcut, notarise, EIO },
};

/* No acknowledged entry is lost, the log stays sound, and the next attempt works. */
static void test_change(const void *data)
{
    const Change *change = data;
    int call = 1;
    for (bool failed = true; failed; call++) {
        g_auto(Home) home = home_new();
        uint64_t before = 0;
        if (change->prepare) {
            change->prepare(&home);
            before = assert_sound(&home.audit).tip.sequence;
        }
        g_autoptr(GError) error = NULL;
        system_fail_at(call, NULL, change->number);
        bool done = change->act(&home, &error);
        failed = system_has_failed();
        g_assert_cmpint(done, ==, error == NULL);
        g_assert_true(done || failed);
        if (before || done)
            g_assert_cmpuint(assert_sound(&home.audit).tip.sequence, >=,
                             before + (done && change->act != notarise));

        g_clear_error(&error);
        change->act(&home, &error);
        g_assert_no_error(error);
        g_assert_cmpuint(assert_sound(&home.audit).unfinished_size, ==, 0);
    }
    g_assert_cmpint(call, >, 30);
}

static void test_leftovers_that_cannot_be_removed(void)
{
    g_auto(Home) home = home_new();
    a_write_cut_short(&home);
    system_fail_at(1, "ftruncate", EIO);
    g_assert_null(audit_log_open(home.audit.folder, NULL));
    g_assert_cmpuint(assert_sound(&home.audit).end.sequence, ==, 2);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        Reading *reading;
    } readings[] = { { "verify", verify },   { "list", list },   { "follow", follow },
                     { "advance", advance }, { "batch", batch }, { "status", status } };
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(readings); i++) {
        g_autofree char *path = g_strconcat("/audit/fault/", readings[i].name, NULL);
        g_test_add_data_func(path, &readings[i].reading, test_reading);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        g_autofree char *path = g_strconcat("/audit/fault/", changes[i].name, NULL);
        g_test_add_data_func(path, &changes[i], test_change);
    }
    g_test_add_func("/audit/fault/leftovers", test_leftovers_that_cannot_be_removed);
    return g_test_run();
}
