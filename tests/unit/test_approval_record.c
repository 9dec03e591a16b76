/* What a request for approval must look like, how it gathers signatures, and who could give them.
 */
#include "approval_support.h"
#include "govern/approval/match.h"

#define STEP(rest) "{'route': 'r', 'action': 'a', 'class': 'c', " rest "}"
#define STEPS(bound, effects)                                                                      \
    "{'steps': [" STEP("'arguments': {}, 'bound': [" bound "], 'effects': [" effects "]") "]}"

static json_t *json_of(const char *text)
{
    g_autofree char *proper = g_strdelimit(g_strdup(text), "'", '"');
    return parse(proper);
}

static ApprovalRecord *draft_with(const Key *key, const char *reason, const json_t *disclosures,
                                  GError **error)
{
    g_autoptr(json_t) host = json_of("{'id': '1', 'name': 'here'}");
    g_autoptr(json_t) steps = json_pack("[o]", removal_of("a"));
    return approval_record_new(
        &(ApprovalDraft){ host, steps, "me@example.test", reason, HOUR_MS, disclosures }, key,
        error);
}

static void expect_unreadable(const json_t *json, const char *code, const char *words)
{
    GError *error = NULL;
    g_assert_null(approval_record_parse(json, &error));
    expect_refusal(error, code, words);
}

/* Takes `changes`. The requester signs the result, so only its shape can be at fault. */
static json_t *with_request(const ApprovalRecord *record, json_t *changes)
{
    g_autoptr(json_t) request = json_deep_copy(record->request);
    json_object_update_new(request, changes);
    g_autofree char *text = json_canonical(request);
    json_t *json = json_deep_copy(record->json);
    json_object_set_new(json, "request", json_string(text));
    json_object_set_new(json_object_get(json, "requester"), "envelope",
                        envelope_sign(keys[REQUESTER], PURPOSE_REQUEST, text, strlen(text), NULL));
    return json;
}

static void test_malformed_records(void)
{
    static const char *const rows[][3] = {
        { "{'v': 2}", "approval.incompatible", "later format" },
        { "{'v': 0}", "approval.damaged", "not a request" },
        { "{'approvers': {}}", "approval.damaged", "'approvers'" },
        { "{'approvers': [{}]}", "approval.damaged", "'public_key'" },
        { "{'request': '{'}", "approval.damaged", "JSON" },
        { "{'requester': {'public_key': 'x', 'envelope': {}}}", "approval.damaged", "key" },
    };
    g_autoptr(ApprovalRecord) record = draft_with(keys[REQUESTER], NULL, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(json_t) json = json_deep_copy(record->json);
        json_object_update_new(json, json_of(rows[i][0]));
        expect_unreadable(json, rows[i][1], rows[i][2]);
    }
    g_autoptr(json_t) other = json_of("{'v': 1}");
    expect_unreadable(other, "approval.damaged", "not a request");
    json_object_set_new(record->json, "request", json_sprintf("%s ", record->text));
    expect_unreadable(record->json, "approval.damaged", "not spelled");
}

static void test_malformed_requests(void)
{
    static const char *const rows[][2] = {
        { "{'v': 2}", "not spelled" },
        { "{'nonce': 1}", "'nonce'" },
        { "{'host': {'id': '1'}}", "'name'" },
        { "{'steps': [{}]}", "'route'" },
        { STEPS("{}", ""), "'kind'" },
        { STEPS("", "{}"), "'action'" },
        { "{'created': 'today'}", "'created' is not a time" },
        { "{'expires': '2030-01-01T00:00:00+01:00'}", "'expires' is not a time" },
    };
    g_autoptr(ApprovalRecord) record = draft_with(keys[REQUESTER], NULL, NULL, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(json_t) json = with_request(record, json_of(rows[i][0]));
        expect_unreadable(json, "approval.damaged", rows[i][1]);
    }
}

static void test_size_limits(void)
{
    g_autoptr(ApprovalRecord) record = draft_with(keys[REQUESTER], NULL, NULL, NULL);
    static const size_t counts[] = { 0, APPROVAL_MAX_STEPS + 1 };
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        json_t *steps = json_array();
        while (json_array_size(steps) < counts[i])
            json_array_append_new(steps, removal_of("a"));
        g_autoptr(json_t) json = with_request(record, json_pack("{so}", "steps", steps));
        expect_unreadable(json, "approval.too_large", "from 1 to 64 calls");
    }
    GError *error = NULL;
    g_autofree char *essay = g_strnfill(APPROVAL_MAX_REQUEST_SIZE, 'a');
    g_assert_null(draft_with(keys[REQUESTER], essay, NULL, &error));
    expect_refusal(g_steal_pointer(&error), "approval.too_large", "256 KiB");
    g_assert_null(draft_with(keys[REQUESTER], "\xff", NULL, &error));
    expect_refusal(error, "approval.invalid", "UTF-8");
}

static void test_merging_and_the_limit_on_signatures(void)
{
    g_autoptr(ApprovalRecord) record = draft_with(keys[REQUESTER], "why", NULL, NULL);
    g_autoptr(ApprovalRecord) copy = approval_record_parse(record->json, NULL);
    json_t *approvers = json_object_get(record->json, "approvers");
    g_assert_true(approval_record_sign(record, keys[FIRST], NULL));
    g_assert_true(approval_record_sign(copy, keys[FIRST], NULL));
    g_assert_true(approval_record_sign(copy, keys[SECOND], NULL));
    g_assert_true(approval_record_merge(record, copy, NULL));
    g_assert_cmpuint(json_array_size(approvers), ==, 2);
    g_assert_cmpstr(approval_signer_key(json_array_get(approvers, 1)), ==, key_id(keys[SECOND]));

    while (json_array_size(approvers) < APPROVAL_MAX_APPROVERS)
        json_array_append(approvers, json_array_get(approvers, 0));
    GError *error = NULL;
    g_assert_false(approval_record_sign(record, keys[THIRD], &error));
    expect_refusal(error, "approval.too_large", "64 signatures already");
    g_assert_true(approval_record_sign(copy, keys[THIRD], NULL));
    g_assert_false(approval_record_merge(record, copy, NULL));
    json_array_append(approvers, json_array_get(approvers, 0));
    expect_unreadable(record->json, "approval.too_large", "over 64 signatures");
}

static void test_a_public_key_signs_nothing(void)
{
    g_autofree char *pem = key_public_pem(keys[FIRST]);
    g_autoptr(Key) public = key_parse_public(pem, NULL);
    g_autoptr(GError) error = NULL;
    g_assert_null(draft_with(public, NULL, NULL, &error));
    g_assert_nonnull(error);
    g_autoptr(ApprovalRecord) record = draft_with(keys[REQUESTER], NULL, NULL, NULL);
    g_assert_false(approval_record_sign(record, public, NULL));
    g_assert_cmpuint(json_array_size(json_object_get(record->json, "approvers")), ==, 0);
}

static void test_a_disclosure_is_found_by_its_digest(void)
{
    g_autoptr(json_t) texts = json_of("['[1]', '[2]']");
    g_autoptr(ApprovalRecord) record = draft_with(keys[REQUESTER], NULL, texts, NULL);
    static const char *const rows[][2] = { { "[1]", "[1]" }, { "[2]", "[2]" }, { "[3]", NULL } };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *digest = digest_hex_of(rows[i][0], strlen(rows[i][0]));
        g_autoptr(json_t) step = json_pack("{ss}", "disclosure", digest);
        g_autoptr(json_t) found = approval_record_disclosure(record, step);
        g_autofree char *text = found ? json_canonical(found) : NULL;
        g_assert_cmpstr(text, ==, rows[i][1]);
    }
}

static void test_differences_are_named(void)
{
    static const char *const rows[][2] = {
        { "{'arguments': {'a': 1, 'b': 3}}", "argument 'b'" },
        { "{'arguments': {'a': 1}}", "argument 'b'" },
        { "{'route': 'other'}", "another action" },
        { "{'item': 'other'}", "another action" },
    };
    g_autoptr(json_t) steps =
        json_of("[" STEP("'name': 'n', 'item': 'i', 'arguments': {'a': 1, 'b': 2}") "]");
    g_autoptr(json_t) spent = json_of("[false]");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(json_t) step = json_deep_copy(json_array_get(steps, 0));
        json_object_update_new(step, json_of(rows[i][0]));
        GError *error = NULL;
        size_t index;
        g_assert_false(match_step(steps, spent, step, &index, &error));
        expect_refusal(error, "approval.denied", rows[i][1]);
    }
}

static void test_who_is_missing(void)
{
    static const struct {
        unsigned listed;
        int64_t needed;
        const char *ending;
    } rows[] = {
        { 0, 1, "1 approver, of whom the policy lists no more" },
        { 1, 2, "2 approvers, of p0@a.test, who are too few" },
        { 14, 2, ", p11@a.test and 2 others" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autoptr(json_t) json = json_of("{'version': 1, 'serial': 1, 'people': []}");
        for (unsigned n = 0; n < rows[i].listed; n++) {
            g_autoptr(Key) key = key_generate(KEY_ED25519, NULL);
            g_autofree char *pem = key_public_pem(key), *email = g_strdup_printf("p%u@a.test", n);
            json_array_append_new(
                json_object_get(json, "people"),
                json_pack("{ss sb s[s]}", "email", email, "approver", true, "keys", pem));
        }
        g_autofree char *text = json_canonical(json);
        g_autoptr(Policy) policy = policy_parse("test", text, NULL);
        g_autofree char *missing = quorum_name_missing(policy, rows[i].needed, NULL);
        g_test_message("%s", missing);
        g_assert_true(g_str_has_suffix(missing, rows[i].ending));
    }
}

static void test_waivers(void)
{
    static const char *const refused[][2] = {
        { "{action: remove}", "not an action" },
        { "{action: sandbox.egress, only: [any, 'https://a.test']}", "not an egress rule" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        g_autofree char *text =
            g_strdup_printf("version: 1\nserial: 1\napproved_in_advance: [%s]", refused[i][0]);
        GError *error = NULL;
        g_assert_null(policy_parse("test", text, &error));
        expect_refusal(error, "policy.invalid", refused[i][1]);
    }
    g_autoptr(Policy) blank = policy_blank();
    g_autoptr(json_t) step = removal_of("a");
    g_assert_false(quorum_is_waived(blank, step));
}

static void test_a_pin_is_of_one_kind(void)
{
    g_autoptr(json_t) step = removal_of("a");
    pins_set(json_object_get(step, "bound"));
    g_assert_true(pin_exists("sandbox", "a"));
    g_assert_false(pin_exists("snapshot", "a"));
    pins_set(NULL);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    generate_keys();
    g_test_add_func("/approval/malformed-records", test_malformed_records);
    g_test_add_func("/approval/malformed-requests", test_malformed_requests);
    g_test_add_func("/approval/size-limits", test_size_limits);
    g_test_add_func("/approval/merging", test_merging_and_the_limit_on_signatures);
    g_test_add_func("/approval/a-public-key-signs-nothing", test_a_public_key_signs_nothing);
    g_test_add_func("/approval/disclosures", test_a_disclosure_is_found_by_its_digest);
    g_test_add_func("/approval/differences-are-named", test_differences_are_named);
    g_test_add_func("/approval/who-is-missing", test_who_is_missing);
    g_test_add_func("/approval/waivers", test_waivers);
    g_test_add_func("/approval/a-pin-is-of-one-kind", test_a_pin_is_of_one_kind);
    return g_test_run();
}
