#include "base/file.h"
#include "sandbox/kit.h"

#define HEAD "version: 1\nname: k\n"
#define NPM HEAD "build:\n  npm:\n    - "

typedef struct {
    const char *name, *text, *message;
} Refusal;

static const Refusal refusals[] = {
    { "empty", "# nothing\n", "the file is empty" },
    { "not-a-mapping", "- a\n", "k:1: the file must be keys with values" },
    { "later-version", "version: 2\nnovelty: 1\n", "k:1: this kosa8 reads kits of version 1" },
    { "missing-key", "version: 1\n", "k:1: 'name' is missing" },
    { "unknown-key", HEAD "\nmemroy: 2g\n", "k:4: unknown key 'memroy'\nDid you mean 'memory'?" },
    { "nested-unknown-key", NPM "nmae: a\n", "k:5: unknown key 'nmae'\nDid you mean 'name'?" },
    { "duplicate-key", HEAD "name: j\n", "k:3: duplicate key 'name'" },
    { "duplicate-of-empty-key", HEAD "cpus:\ncpus: 1\n", "k:4: duplicate key 'cpus'" },
    { "duplicate-variable", HEAD "env: {A: a, A: b}\n", "k:3: duplicate key 'A'" },
    { "alias", HEAD "allow: &a [x]\ncommand: *a\n", "k:4: aliases and tags" },
    { "tag", HEAD "summary: !!binary aGk=\n", "k:3: aliases and tags" },
    { "second-document", HEAD "---\nname: j\n", "k:3: a second document" },
    { "syntax", HEAD "allow: [@npm]\n", "k:3: not YAML" },
    { "control-character", HEAD "summary: \033[2J\n", "k:3: not YAML" },
    { "nul", HEAD "summary: \"a\\0b\"\n", "k:3: text cannot hold a NUL" },
    { "key-is-a-list", HEAD "[a]: b\n", "k:3: a key must be text" },
    { "escape-in-key", HEAD "\"\\e[2J\": b\n", "unknown key '\\x1b[2J'" },
    { "text-for-list", HEAD "command: ls\n", "k:3: 'command' must be a list" },
    { "too-deep", HEAD "command: [[[[a]]]]\n", "k:3: each item of 'command' must be text" },
    { "huge-number", HEAD "cpus: 99999999999999999999\n", "k:3: 'cpus' must be a whole number" },
    { "bad-size", HEAD "memory: plenty\n", "k:3: " },
    { "bad-name", "version: 1\nname: ../k\n", "k:2: " },
    { "bad-variable", HEAD "env: {A=B: c}\n", "k:3: 'A=B' is not a variable's name" },
    { "apt-option", HEAD "build: {apt: [--force-yes]}\n", "is not a Debian package" },
    { "npm-path", NPM "name: ../x\n", "k:5: '../x' is not an npm package" },
    { "npm-range", NPM "version: ^1.0.0\n", "is not an exact version" },
    { "npm-final-newline", NPM "version: \"1.0.0\\n\"\n", "is not an exact version" },
    { "npm-weak-digest", NPM "integrity: sha1-AAAA\n", "is not a SHA-512" },
    { "npm-unpinned", NPM "{name: a, version: 1.0.0, into: /a}\n", "'integrity' is missing" },
    { "relative-path", NPM "into: opt\n", "is not an absolute path" },
    { "plain-upstream", HEAD "routes:\n- {name: a, secret: A, upstream: 'http://a.test'}\n",
      "k:4: " },
};

static void check_refusal(const void *data)
{
    const Refusal *c = data;
    g_autoptr(GError) error = NULL;
    g_assert_null(kit_parse("k", c->text, &error));
    g_assert_cmpstr(error_code(error), ==, "kit.invalid");
    if (!strstr(error->message, c->message))
        g_assert_cmpstr(error->message, ==, c->message);
}

static Kit *sample(void)
{
    g_autofree char *path = g_test_build_filename(G_TEST_DIST, "fixtures/kit-v1.yaml", NULL);
    g_autofree char *text = file_read_text(path, KIT_MAX_SIZE, NULL);
    g_autoptr(GError) error = NULL;
    Kit *kit = kit_parse(path, text, &error);
    g_assert_no_error(error);
    return kit;
}

static const char *set_variables;

static bool is_set(const char *variable)
{
    return strstr(set_variables, variable);
}

static void assert_json(const json_t *value, const char *single_quoted)
{
    g_autofree char *text = json_canonical(value);
    g_assert_cmpstr(g_strdelimit(text, "\"", '\''), ==, single_quoted);
}

static void test_user_settings_win(void)
{
    g_autoptr(Kit) kit = sample();
    g_autoptr(json_t) request = json_pack("{si s{ss}}", "cpus", 8, "env", "COLOUR", "red");
    set_variables = "SECOND_KEY";
    g_assert_true(kit_amend_request(kit, is_set, request, NULL));
    g_assert_cmpstr(json_get_string(request, "kit_digest"), ==, kit_digest(kit));
    json_object_del(request, "kit_digest");
    assert_json(request, "{'cpus':8,'disk':2147483648,"
                         "'env':{'COLOUR':'red','LEVEL':'1.10','PROVIDER':'second'},"
                         "'image':'base','kit':'sample','memory':536870912,"
                         "'network':{'allow':['docs.example.test'],'routes':[{'name':'model',"
                         "'secret':'SECOND_KEY','upstream':'https://second.example.test'}]}}");
}

static void test_first_route_that_is_set_wins(void)
{
    g_autoptr(Kit) kit = sample();
    g_autoptr(json_t) request = json_object();
    set_variables = "FIRST_KEY SECOND_KEY";
    g_assert_true(kit_amend_request(kit, is_set, request, NULL));
    json_t *routes = json_object_get(json_object_get(request, "network"), "routes");
    g_assert_cmpuint(json_array_size(routes), ==, 1);
    g_assert_cmpstr(json_get_string(json_array_get(routes, 0), "secret"), ==, "FIRST_KEY");
}

static void test_missing_secret_names_every_choice(void)
{
    g_autoptr(Kit) kit = sample();
    g_autoptr(json_t) request = json_object();
    g_autoptr(GError) error = NULL;
    set_variables = "";
    g_assert_false(kit_amend_request(kit, is_set, request, &error));
    g_assert_nonnull(strstr(error->message, "FIRST_KEY or SECOND_KEY"));
}

static void test_secret_cannot_be_passed_as_a_variable(void)
{
    g_autoptr(Kit) kit = sample();
    g_autoptr(json_t) request = json_pack("{s{ss}}", "env", "SECOND_KEY", "real");
    set_variables = "FIRST_KEY";
    g_assert_false(kit_amend_request(kit, is_set, request, NULL));
}

static bool same_image(const char *text, const char *base, int64_t disk)
{
    g_autoptr(Kit) first = kit_parse("k", HEAD "build: {setup: [a]}", NULL);
    g_autoptr(Kit) second = kit_parse("k", text, NULL);
    g_autofree char *one = kit_image_name(first, "base", 0);
    g_autofree char *other = kit_image_name(second, base, disk);
    return g_str_equal(one, other);
}

static void test_image_follows_its_recipe(void)
{
    g_assert_true(same_image(HEAD "env: {A: b}\nbuild:\n  setup: # why\n  - 'a'", "base", 0));
    g_assert_false(same_image(HEAD "build: {setup: [b]}", "base", 0));
    g_assert_false(same_image(HEAD "build: {setup: [a]}", "newer", 0));
    g_assert_false(same_image(HEAD "build: {setup: [a]}", "base", 1 << 30));
}

static void test_deep_nesting_is_refused(void)
{
    g_autofree char *brackets = g_strnfill(KIT_MAX_SIZE, '[');
    g_autofree char *text = g_strconcat(HEAD "command: ", brackets, NULL);
    g_assert_null(kit_parse("k", text, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++) {
        g_autofree char *path = g_strconcat("/kit/refuses/", refusals[i].name, NULL);
        g_test_add_data_func(path, &refusals[i], check_refusal);
    }
    g_test_add_func("/kit/refuses/deep-nesting", test_deep_nesting_is_refused);
    g_test_add_func("/kit/user-settings-win", test_user_settings_win);
    g_test_add_func("/kit/first-route-that-is-set-wins", test_first_route_that_is_set_wins);
    g_test_add_func("/kit/missing-secret", test_missing_secret_names_every_choice);
    g_test_add_func("/kit/secret-as-variable", test_secret_cannot_be_passed_as_a_variable);
    g_test_add_func("/kit/image-follows-its-recipe", test_image_follows_its_recipe);
    return g_test_run();
}
