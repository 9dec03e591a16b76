#include <sys/stat.h>

#include "egress/cover.h"
#include "egress/policy.h"
#include "govern/governor.h"
#include "govern/limits.h"
#include "govern/policy_folder.h"
#include "govern_support.h"

static Key *root, *heir, *stranger;

/* `before`, the key as a YAML string, and `after`. */
static char *around_key(const char *before, const Key *key, const char *after)
{
    g_autofree char *pem = key_public_pem(key);
    g_autoptr(json_t) list = json_pack("[s]", pem);
    g_autofree char *quoted = json_canonical(list);
    return g_strdup_printf("%s%.*s%s", before, (int)strlen(quoted) - 2, quoted + 1, after);
}

static void test_mistakes(void)
{
    static const char *const cases[][2] = {
        { "require_kvn: true", "policy.yaml:3: unknown key 'require_kvn'" },
        { "serial: 2", "duplicate key" },
        { "people: [{email: nobody}]", "not an email" },
        { "people: [{email: a/b@example.test}]", "not an email" },
        { "people: [{email: a@example.test, keys: [x]}]", "public key" },
        { "people: [{email: a@example.test}, {email: A@Example.test}]", "listed for" },
        { "people: [{email: a@x.test, user: u}, {email: b@x.test, user: u}]", "user u" },
        { "people: [{email: a@example.test, auditor: true, approver: true}]", "only read" },
        { "denied_signers: [abc]", "neither" },
        { "approvals: {destructive: -1}", "0 to 16" },
        { "default_egress: open", "egress mode" },
        { "permitted_egress: ['https://example.test']", "not an egress rule" },
        { "permitted_egress: ['@npm']", "other hosts" },
        { "classifications: [a, b, a]", "twice" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(policy_with(1, cases[i][0], &error));
        g_assert_cmpstr(error_code(error), ==, "policy.invalid");
        if (!strstr(error->message, cases[i][1]))
            g_error("%s gave: %s", cases[i][0], error->message);
    }
    g_autofree char *keys = around_key("keys: [", root, "]");
    g_autofree char *shared =
        g_strdup_printf("people: [{email: a@x.test, %s}, {email: b@x.test, %s}]", keys, keys);
    assert_outcome(policy_with(1, shared, error), "policy.invalid");
}

static void check_signer(const char *denied, const Key *key, const char *code)
{
    g_autofree char *people = around_key("people: [{email: A@example.test, keys: [", heir, "]}]");
    g_autofree char *text = g_strdup_printf("%s\ndenied_signers: [%s]", people, denied);
    g_autoptr(Policy) policy = policy_with(1, text, NULL);
    g_autoptr(json_t) envelope = envelope_sign(key, PURPOSE_APPROVAL, "x", 1, NULL);
    assert_outcome(policy_check_signer(policy, envelope, PURPOSE_APPROVAL, "x", 1, error), code);
    g_assert_null(policy_check_signer(policy, envelope, PURPOSE_APPROVAL, "y", 1, NULL));
}

static void test_signers(void)
{
    check_signer("", heir, NULL);
    check_signer("", stranger, "signer.denied");
    check_signer("a@EXAMPLE.test", heir, "signer.denied");
    check_signer(key_id(heir), heir, "signer.denied");
}

typedef struct {
    int serial;
    const char *rest;
    const Key *signers[2], *trust;
} Issue;

static bool install(const Place *place, const char *name, Issue issue, GError **error)
{
    g_autoptr(Policy) policy = policy_with(issue.serial, issue.rest ? issue.rest : "", NULL);
    g_autoptr(json_t) signatures = json_array();
    for (size_t i = 0; i < G_N_ELEMENTS(issue.signers) && issue.signers[i]; i++)
        json_array_append_new(signatures, envelope_sign(issue.signers[i], PURPOSE_POLICY,
                                                        policy->text, strlen(policy->text), NULL));
    g_autofree char *folder = g_build_filename(place->folder, name, NULL);
    return policy_folder_install(folder, &(PolicyInstall){ policy, signatures, issue.trust },
                                 error);
}

#define INSTALL(name, code, ...)                                                                   \
    assert_outcome(install(place, name, (Issue){ __VA_ARGS__ }, error), code)

static bool witness(void *refuses, const Policy *policy, const char *folder, GError **error)
{
    return !refuses || fail(error, "disk.full", "the log is full");
}

static Governor *new_governor(const Place *place, void *witness_refuses)
{
    g_autofree char *system = g_build_filename(place->folder, "etc", NULL);
    g_autofree char *home = g_build_filename(place->folder, "home", NULL);
    return governor_new(&(GovernorSetup){ system, home, place->store, witness, witness_refuses });
}

/* As a daemon that starts. */
static void assert_start(const Place *place, const char *code, int serial)
{
    g_autoptr(Governor) governor = new_governor(place, NULL);
    assert_outcome(governor_refresh(governor, error), code);
    g_autoptr(Policy) policy = governor_policy(governor);
    g_assert_cmpint(policy->serial, ==, serial);
}

static void remove_from(const Place *place, const char *name)
{
    g_autofree char *path = g_build_filename(place->folder, name, NULL);
    g_assert_true(path_remove(path, NULL));
}

static void write_to(const Place *place, const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(place->folder, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    g_assert_true(folder_make(folder, NULL) && file_replace(path, text, strlen(text), NULL));
}

static void test_install(Place *place, const void *unused)
{
    INSTALL("home", "trust.required", 5, .signers = { root });
    INSTALL("home", "signature.denied", 5, .signers = { stranger }, .trust = root);
    assert_start(place, NULL, 0);
    INSTALL("home", NULL, 5, .signers = { root }, .trust = root);
    INSTALL("home", NULL, 5, .signers = { root });
    INSTALL("home", "policy.denied", 5, "require_kvm: true", { root });
    INSTALL("home", "policy.denied", 4, .signers = { root });
    INSTALL("home", "signature.denied", 6, .signers = { stranger });
    assert_start(place, NULL, 5);
}

static void test_handover(Place *place, const void *unused)
{
    g_autofree char *to_heir = around_key("trust_root: ", heir, "");
    g_autofree char *to_stranger = around_key("trust_root: ", stranger, "");
    INSTALL("home", NULL, 1, .signers = { root }, .trust = root);
    assert_start(place, NULL, 1);
    INSTALL("home", "policy.denied", 2, to_heir, { heir }, heir);
    /* Anyone can add a signature to a policy that the root has signed. */
    INSTALL("home", "policy.denied", 2, "", { root, stranger }, stranger);
    INSTALL("home", "signature.denied", 2, to_heir, { root, stranger }, stranger);
    INSTALL("home", "signature.denied", 2, to_heir, { root });
    INSTALL("home", NULL, 2, to_heir, { root, heir });
    INSTALL("home", "signature.denied", 3, "", { root });
    INSTALL("home", NULL, 3, "", { heir });
    /* This daemon never saw the handover itself. */
    assert_start(place, NULL, 3);

    /* The retired root hands over again, in a folder made anew. */
    remove_from(place, "home");
    INSTALL("home", NULL, 8, "", { root }, root);
    INSTALL("home", NULL, 9, to_stranger, { root, stranger });
    assert_start(place, "policy.damaged", 0);
}

static void test_memory(Place *place, const void *unused)
{
    INSTALL("home", NULL, 5, "", { root }, root);
    assert_start(place, NULL, 5);
    remove_from(place, "home");
    assert_start(place, "policy.damaged", 0);
    INSTALL("home", NULL, 4, "", { root }, root);
    assert_start(place, "policy.denied", 0);
    remove_from(place, "home");
    INSTALL("home", NULL, 6, "", { stranger }, stranger);
    assert_start(place, "policy.damaged", 0);
    remove_from(place, "home");
    INSTALL("home", NULL, 5, "", { root }, root);
    assert_start(place, NULL, 5);
}

static void test_system_wins(Place *place, const void *unused)
{
    INSTALL("home", NULL, 9, "", { stranger }, stranger);
    g_autoptr(Governor) governor = new_governor(place, NULL);
    assert_outcome(governor_refresh(governor, error), NULL);
    INSTALL("etc", NULL, 2, "", { root }, root);
    assert_outcome(governor_refresh(governor, error), NULL);
    g_autoptr(Policy) policy = governor_policy(governor);
    g_assert_cmpint(policy->serial, ==, 2);

    remove_from(place, "etc");
    assert_outcome(governor_refresh(governor, error), "policy.damaged");
    INSTALL("etc", NULL, 2, "", { root }, root);
    assert_outcome(governor_refresh(governor, error), "policy.damaged");
    assert_start(place, NULL, 2);
}

/* No daemon here has seen a policy, so each refusal rests on the files alone. */
static void test_unverifiable(Place *place, const void *unused)
{
    write_to(place, "etc/policy.yaml", "version: 1\nserial: 1\n");
    assert_start(place, "policy.damaged", 0);
    remove_from(place, "etc");

    static const char *const files[] = { "etc/policy.json", "etc/trust.pub" };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        INSTALL("etc", NULL, 1, "require_kvm: true", { root }, root);
        remove_from(place, files[i]);
        assert_start(place, "policy.damaged", 0);
    }
    INSTALL("etc", NULL, 1, "require_kvm: true", { root }, root);
    g_autofree char *path = g_build_filename(place->folder, files[0], NULL);
    g_assert_cmpint(chmod(path, 0666), ==, 0);
    assert_start(place, "policy.damaged", 0);
    g_autofree char *text = file_read_text(path, POLICY_MAX_SIZE, NULL);
    strstr(text, "require_kvm")[0] = '#';
    write_to(place, files[0], text);
    assert_start(place, "policy.damaged", 0);
    INSTALL("etc", "policy.denied", 2, "", { stranger }, stranger);
    INSTALL("etc", NULL, 2, "", { root });

    g_autoptr(Governor) unlogged = new_governor(place, "refuses");
    assert_outcome(governor_refresh(unlogged, error), "disk.full");
    assert_start(place, NULL, 2);
}

static void test_crash_before_the_root_moves(Place *place, const void *unused)
{
    g_autofree char *to_heir = around_key("trust_root: ", heir, "");
    g_autofree char *old_pem = key_public_pem(root), *new_pem = key_public_pem(heir);
    INSTALL("home", NULL, 1, "", { root }, root);
    write_to(place, "home/trust.next", new_pem);
    assert_start(place, NULL, 1);
    INSTALL("home", NULL, 2, to_heir, { root, heir });
    write_to(place, "home/trust.next", new_pem);
    write_to(place, "home/trust.pub", old_pem);
    assert_start(place, NULL, 2);
    INSTALL("home", "signature.denied", 3, "", { root });
}

static void test_version_1_opens(void)
{
    const char *folder = g_test_get_filename(G_TEST_DIST, "fixtures", "policy-v1", NULL);
    g_autofree char *path = g_build_filename(folder, "first-root.pub", NULL);
    g_autoptr(Key) first = key_load_public(path, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Policy) policy = policy_folder_load(folder, key_id(first), &error);
    g_assert_no_error(error);
    g_assert_cmpint(policy->serial, ==, 2);
    g_assert_cmpstr(key_id(policy->root), !=, key_id(first));
    g_assert_true(policy_person(policy, "first@example.test")->approver);
}

static void test_egress(void)
{
    static const char *const list = "permitted_egress: ['*.example.test', 192.0.2.0/24, 'host:5']";
    static const struct {
        const char *policy, *network;
        bool permitted;
    } cases[] = {
        { "", "{'egress': 'any'}", true },
        { "default_egress: deny", "{'egress': 'any'}", false },
        { "default_egress: deny", "{'allow': ['a.test']}", true },
        { "default_egress: deny\napprovals: {escalating: 1}", "{'egress': 'any'}", true },
        { "permitted_egress: []", "{'allow': ['a.test']}", false },
        { "permitted_egress: []", "{'egress': 'fakenet'}", true },
        { "permitted_egress: [any]", "{'egress': 'any', 'allow': ['a.test:22']}", true },
        { "permitted_egress: [any]", "{'allow': ['private:a.test']}", false },
        { "permitted_egress: [any]", "{'allow': ['10.0.0.0/8']}", false },
        { "permitted_egress: [any]", "{'proxy': {'address': '127.0.0.1:5'}}", false },
        { list, "{'proxy': {'address': '127.0.0.1:5'}}", true },
        { list, "{'proxy': {'address': 'a.example.test:443'}}", false },
        { list, "{'allow': ['a.example.test', '*.b.example.test', '192.0.2.7']}", true },
        { list, "{'allow': ['example.test']}", false },
        { list, "{'allow': ['a.example.test:22']}", false },
        { list, "{'downloads': ['aexample.test']}", false },
        { list, "{'egress': 'any'}", false },
        { list, "{'routes': [{'name':'a', 'secret':'A', 'upstream':'https://192.0.2.1'}]}", true },
        { list, "{'routes': [{'name':'a', 'secret':'A', 'upstream':'https://a.test'}]}", false },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Policy) policy = policy_with(1, cases[i].policy, NULL);
        g_autoptr(json_t) network = json_of(cases[i].network);
        if (policy_check_egress(policy, network, NULL) != cases[i].permitted)
            g_error("wrong for %s under %s", cases[i].network, cases[i].policy);
    }
}

static bool admits(const char *rule, const EgressTarget *target)
{
    bool any = g_str_equal(rule, "any");
    g_autoptr(EgressPolicy) policy =
        egress_policy_new(any ? "any" : "deny", (const char *[]){ any ? NULL : rule, NULL }, NULL);
    return egress_judge(policy, target).reason == EGRESS_ALLOWED;
}

static void assert_no_wider(const char *outer, const char *inner)
{
    static const char *const names[] = { NULL, "x.test", "a.x.test", "b.a.x.test" };
    static const uint32_t addresses[] = { EGRESS_ADDRESS(192, 0, 2, 1),
                                          EGRESS_ADDRESS(192, 0, 2, 9), EGRESS_ADDRESS(10, 0, 0, 1),
                                          EGRESS_HOST };
    static const uint16_t ports[] = { 22, 80, 443 };
    for (size_t i = 0; i < (size_t)4 * 4 * 3 * 2; i++) {
        EgressTarget target = { i / 48 ? EGRESS_UDP : EGRESS_TCP, names[i % 4],
                                addresses[i / 4 % 4], ports[i / 16 % 3] };
        if (admits(inner, &target) && !admits(outer, &target))
            g_error("%s is said to cover %s, but not at target %zu", outer, inner, i);
    }
}

/* The guard is the judge of what a rule admits. */
static void test_cover_agrees_with_the_guard(void)
{
    static const char *const rules[] = {
        "any",          "x.test",        "a.x.test",         "a.x.test:443",     "a.x.test:80",
        "a.x.test:22",  "*.x.test",      "*.x.test:443",     "*.a.x.test",       "192.0.2.1",
        "192.0.2.0/24", "192.0.2.1:443", "0.0.0.0/0",        "10.0.0.0/8",       "10.0.0.1",
        "host:22",      "host:80",       "private:a.x.test", "private:*.x.test",
    };
    size_t covered = 0;
    for (size_t o = 0; o < G_N_ELEMENTS(rules); o++)
        for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
            if (!egress_rules_cover((const char *[]){ rules[o], NULL }, rules[i]))
                continue;
            assert_no_wider(rules[o], rules[i]);
            covered++;
        }
    g_assert_cmpuint(covered, >, 2 * G_N_ELEMENTS(rules));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    root = key_generate(KEY_ED25519, NULL);
    heir = key_generate(KEY_P256, NULL);
    stranger = key_generate(KEY_ED25519, NULL);
    g_test_add_func("/policy/mistakes-are-named", test_mistakes);
    g_test_add_func("/policy/signers", test_signers);
    g_test_add_func("/policy/version-1-opens", test_version_1_opens);
    g_test_add_func("/policy/egress", test_egress);
    g_test_add_func("/policy/cover-agrees-with-the-guard", test_cover_agrees_with_the_guard);
    ADD_IN_PLACE("/policy/install", test_install);
    ADD_IN_PLACE("/policy/handover", test_handover);
    ADD_IN_PLACE("/policy/cannot-vanish-or-go-back", test_memory);
    ADD_IN_PLACE("/policy/the-administrator's-wins", test_system_wins);
    ADD_IN_PLACE("/policy/unverifiable", test_unverifiable);
    ADD_IN_PLACE("/policy/crash-before-the-root-moves", test_crash_before_the_root_moves);
    return g_test_run();
}
