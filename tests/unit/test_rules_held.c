/* Calls that wait for a person: what an answer does, and the limits on waiting. */
#include "rules/held.h"
#include "rules_support.h"

static const HeldCall bare = { "bot", NULL, "server", "tool", "ask" };

static const char *hold(const HeldCall *call)
{
    g_autoptr(GError) error = NULL;
    g_assert_false(held_hold(call, &error));
    return error_code(error);
}

static char *hold_alone(const HeldCall *call)
{
    held_advance_clock(HELD_LIFE_MS);
    g_assert_cmpstr(hold(call), ==, "call.required");
    g_assert_cmpstr(hold(call), ==, "call.required");
    g_autoptr(json_t) list = held_list();
    g_assert_cmpuint(json_array_size(list), ==, 1);
    return g_strdup(json_get_string(json_array_get(list, 0), "id"));
}

static void test_a_refusal_forgets(void)
{
    g_autofree char *id = hold_alone(&bare);
    g_assert_false(held_answer("other", true, NULL));
    g_assert_true(held_answer(id, false, NULL));
    g_autoptr(GError) error = NULL;
    g_assert_null(held_find(id, &error));
    g_assert_cmpstr(error_code(error), ==, "call.not_found");
    g_assert_false(held_spend(&bare));
}

static void test_approving_again_gains_no_time(void)
{
    g_autofree char *id = hold_alone(&bare);
    g_assert_true(held_answer(id, true, NULL));
    held_advance_clock(HELD_LIFE_MS / 2);
    g_assert_true(held_answer(id, true, NULL));
    held_advance_clock(HELD_LIFE_MS / 2);
    g_assert_false(held_spend(&bare));
}

static void test_what_a_person_signs(void)
{
    g_autofree char *id = hold_alone(&bare), *digest = digest_hex_of("{}", 2);
    g_autoptr(json_t) held = held_find(id, NULL);
    g_autofree char *statement = g_strdelimit(held_statement(held), "\"", '\'');
    g_autofree char *expected =
        g_strdup_printf("{'agent':'bot','approves':'call','digest':'%s','id':'%s','owner':'',"
                        "'server':'server','tool':'tool','version':1}",
                        digest, id);
    g_assert_cmpstr(statement, ==, expected);
}

static void test_limits(void)
{
    g_autofree char *filler = g_strnfill(HELD_MAX_ARGUMENTS_SIZE, 'a');
    g_autoptr(json_t) large = json_pack("{ss}", "a", filler);
    HeldCall call = bare;
    call.arguments = large;
    g_assert_cmpstr(hold(&call), ==, "call.too_large");

    held_advance_clock(HELD_LIFE_MS);
    for (unsigned i = 0; i <= HELD_MAX_COUNT; i++) {
        g_autofree char *agent = g_strdup_printf("%u", i);
        g_assert_cmpstr(hold(&(HeldCall){ agent, NULL, "server", "tool", "ask" }), ==,
                        i < HELD_MAX_COUNT ? "call.required" : "call.busy");
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/held/a-refusal-forgets", test_a_refusal_forgets);
    g_test_add_func("/held/approving-again", test_approving_again_gains_no_time);
    g_test_add_func("/held/what-a-person-signs", test_what_a_person_signs);
    g_test_add_func("/held/limits", test_limits);
    return g_test_run();
}
