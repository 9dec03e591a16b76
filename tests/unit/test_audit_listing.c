/* What `audit list` and `audit verify` answer, also while the log changes under them. */
#include "system_faults.h"

#include "audit/keeper/notary.h"
#include "audit/listing.h"
#include "audit/range.h"
#include "audit_home.h"

/* The numbers of the entries, and then the code of any error. */
static char *listed(const Home *home, const char *args, AuditListener listener)
{
    g_autoptr(json_t) json = json_of(args);
    g_autoptr(GError) error = NULL;
    GString *numbers = listener.data = g_string_new(NULL);
    if (!audit_list(home->audit.folder, json, &listener, &error))
        g_string_append(numbers, error_code(error));
    return g_string_free(numbers, false);
}

#define assert_listed(home, args, expected, ...)                                                   \
    do {                                                                                           \
        g_autofree char *found = listed(home, args, (AuditListener){ __VA_ARGS__ });               \
        g_assert_cmpstr(found, ==, expected);                                                      \
    } while (0)

static bool is_even(const AuditEntry *entry, void *unused)
{
    return entry->sequence % 2 == 0;
}

static bool refuse(Reader line, void *numbers, GError **error)
{
    return note_number(line, numbers, error) && fail(error, "reader.gone", "nobody reads this");
}

static void test_filters(void)
{
    static const char *const rows[][2] = {
        { "{}", "1 2 3 " },
        { "{'last': 2}", "2 3 " },
        { "{'status': 'denied'}", "3 " },
        { "{'actor': 'ann'}", "1 2 " },
        { "{'actor': 'policy'}", "3 " },
        { "{'actor': 'human:ann'}", "1 2 " },
        { "{'actor': 'policy:ann'}", "" },
        { "{'since': '2001-01-01'}", "1 2 3 " },
        { "{'until': '2001-01-01T00:00:00Z'}", "" },
        { "{'since': '3000-01-01'}", "" },
        { "{'since': '1000h', 'until': '3000-01-01'}", "1 2 3 " },
        { "{'since': '0001-01-01', 'until': '9999-12-31T23:59:59-01:00'}", "1 2 3 " },
        { "{'since': 'soon'}", "time.invalid" },
        { "{'until': '2001-01-01T00:00:00.000000000000000000000000000000000000000000000000Z'}",
          "time.invalid" },
        { "{'status': 'fine'}", "status.invalid" },
        { "{'lats': 1}", "request.invalid" },
    };
    g_auto(Home) home = home_new();
    assert_listed(&home, "{}", "", note_number);
    home_append(&home, 2);
    g_assert_true(audit_log_note(home.log, "net.deny", NULL, "denied", NULL, NULL));
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        assert_listed(&home, rows[i][0], rows[i][1], note_number);
    assert_listed(&home, "{}", "2 ", note_number, .admits = is_even);
    assert_listed(&home, "{}", "1 reader.gone", refuse);
    assert_listed(&home, "{'last': 2}", "2 reader.gone", refuse);
}

static void test_a_damaged_log_is_listed_all_the_same(void)
{
    static const char *const rows[][3] = {
        { "\"ann\"", "\"bob\"", "2 audit.damaged" },
        { "\"ann\"", "\"\\q\"", "2 audit.damaged" },
        { "\"human\"", "\"\\q\"", "2 audit.damaged" },
        { "}\n", "}\nnot an entry\n", "1 2 audit.damaged" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_auto(Home) home = home_with(2);
        replace_in(home.audit.log, rows[i][0], rows[i][1]);
        assert_listed(&home, "{'actor': 'ann'}", rows[i][2], note_number);
    }
}

/* What happens at each pause of a follower: n entries, a retirement, or an edit. */
static Home *followed;
static const char *script;

static bool play(void *unused)
{
    char step = *script++;
    if (g_ascii_isdigit(step))
        home_append(followed, (unsigned)(step - '0'));
    if (step == 'r') {
        home_append(followed, 4);
        g_assert_true(home_retire(followed, 3, NULL));
    }
    if (step == 'e') {
        home_append(followed, 1);
        replace_in(followed->audit.log, "\"seq\":2", "\"seq\":7");
    }
    return step != '\0';
}

static void test_following(void)
{
    static const struct {
        const char *script, *args, *expected;
        AuditVisitor *visit;
    } rows[] = {
        { "", "{'follow': true}", "", note_number },
        { "2031", "{'follow': true, 'last': 1}", "2 3 4 5 6 ", note_number },
        { "1r", "{'follow': true, 'action': 'sandbox'}", "1 4 5 ", note_number },
        { "1e", "{'follow': true}", "1 audit.damaged", note_number },
        { "02", "{'follow': true}", "1 reader.gone", refuse },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_auto(Home) home = home_new();
        followed = &home;
        script = rows[i].script;
        assert_listed(&home, rows[i].args, rows[i].expected, rows[i].visit, play);
    }
}

static void test_a_query_ends_where_it_is_told(void)
{
    g_auto(Home) home = home_with(4);
    g_autoptr(GString) numbers = g_string_new(NULL);
    g_assert_true(audit_query(home.audit.folder, &(AuditQuery){ .last = UINT64_MAX }, 2,
                              note_number, numbers, NULL));
    g_assert_cmpstr(numbers->str, ==, "1 2 ");
}

static void assert_verdict(const Home *home, const AuditCheckpoint *checkpoint, const char *members)
{
    g_autoptr(json_t) verdict = audit_verdict(home->audit.folder, checkpoint);
    g_autoptr(json_t) expected = json_deep_copy(verdict);
    g_autoptr(json_t) given = json_of(members);
    json_object_update_recursive(expected, given);
    g_autofree char *found = json_canonical(verdict), *wanted = json_canonical(expected);
    g_assert_cmpstr(found, ==, wanted);
}

static void test_verdicts(void)
{
    g_auto(Home) home = home_new();
    assert_verdict(&home, NULL,
                   "{'ok': false, 'entry': null, 'error': {'code': 'audit.not_found'}}");
    home_append(&home, 1);
    g_autoptr(Notary) notary = notary_new(home.folder);
    g_autoptr(json_t) json = notary_checkpoint(notary, 0, NULL);
    AuditCheckpoint checkpoint;
    g_assert_true(audit_checkpoint_parse(json, NULL, &checkpoint, NULL));
    home_append(&home, 7);
    assert_verdict(&home, NULL, "{'ok': true, 'entries': 8, 'retired': 0}");
    assert_verdict(&home, &checkpoint, "{'ok': true, 'against': {'size': 1}}");
    g_assert_true(home_retire(&home, 3, NULL));
    assert_verdict(&home, &checkpoint, "{'ok': false, 'fault': 'retired', 'entry': 1}");
    replace_in(home.audit.log, "audit.rotate", "audit.rotatf");
    assert_verdict(&home, &checkpoint, "{'ok': false, 'fault': 'edited', 'entry': 9}");
}

static void test_retirement_under_a_reader_is_no_damage(void)
{
    g_auto(Home) home = home_with(5);
    g_autoptr(AuditView) view = audit_view_open(home.audit.folder, NULL);
    g_assert_false(audit_view_is_stale(view));
    g_assert_true(home_retire(&home, 3, NULL));
    g_autoptr(GError) error = NULL;
    AuditReport report;
    g_assert_false(
        audit_walk(view, &view->anchor.position, AUDIT_WHOLE_LOG, NULL, NULL, &report, &error));
    g_assert_cmpstr(error_code(error), ==, "audit.busy");
    g_assert_null(report.fault);
}

static bool stop_at(Reader line, const AuditEntry *entry, void *last, GError **error)
{
    return entry->sequence < *(uint64_t *)last || fail(error, "reader.gone", "that is enough");
}

static void test_a_step_ends_a_walk(void)
{
    g_auto(Home) home = home_with(2);
    g_autoptr(AuditView) view = audit_view_open(home.audit.folder, NULL);
    home_append(&home, 1);
    AuditAnchor at = view->anchor;
    g_assert_false(audit_range_advance(view, &at, 2, stop_at, &(uint64_t){ 2 }, NULL));
    g_assert_cmpuint(at.tree.size, ==, 2);

    g_autoptr(GError) error = NULL;
    AuditReport report;
    g_assert_false(audit_walk(view, &view->anchor.position, AUDIT_WHOLE_LOG, stop_at,
                              &(uint64_t){ 3 }, &report, &error));
    g_assert_cmpstr(error_code(error), ==, "reader.gone");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/audit/list/filters", test_filters);
    g_test_add_func("/audit/list/damaged", test_a_damaged_log_is_listed_all_the_same);
    g_test_add_func("/audit/list/following", test_following);
    g_test_add_func("/audit/list/end", test_a_query_ends_where_it_is_told);
    g_test_add_func("/audit/verdicts", test_verdicts);
    g_test_add_func("/audit/walk/retirement", test_retirement_under_a_reader_is_no_damage);
    g_test_add_func("/audit/walk/step", test_a_step_ends_a_walk);
    return g_test_run();
}
