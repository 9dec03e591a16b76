#include "egress/path.h"

typedef struct {
    const char *given, *normal;
} Case;

static const Case cases[] = {
    { "/", "/" },
    { "/a/b/", "/a/b/" },
    { "//a///b", "/a/b" },
    { "/a/./b/../c", "/a/c" },
    { "/a/b/..", "/a/" },
    { "/a/%2e%2E/b", "/b" },
    { "/%61%2f%c3%a9", "/a%2F%C3%A9" },
    { "/a..b/.git/v1.2;x", "/a..b/.git/v1.2;x" },
    { "", NULL },
    { "a", NULL },
    { "/..", NULL },
    { "/a/../../b", NULL },
    { "/a/..%2fb", NULL },
    { "/a/b%5c..", NULL },
    { "/a\\b", NULL },
    { "/a/%252e%252e/b", NULL },
    { "/a/%2525252525252e%2e", NULL },
    { "/a/..;x/b", NULL },
    { "/a/..%20/b", NULL },
    { "/a/%c0%ae%c0%ae/b", NULL },
    { "/a%00", NULL },
    { "/a%2", NULL },
    { "/a b", NULL },
    { "/a#b", NULL },
};

static char *normalize(const char *path)
{
    g_autofree char *exact = g_memdup2(path, strlen(path));
    return egress_path_normalize(reader_of(exact, strlen(path)));
}

static void test_normalize(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *normal = normalize(cases[i].given);
        g_test_message("%s", cases[i].given);
        g_assert_cmpstr(normal, ==, cases[i].normal);
    }
}

static void test_match(void)
{
    static const struct {
        const char *pattern, *path;
        bool matches;
    } rows[] = {
        { "/v1/a", "/v1/a", true },
        { "/v1/a", "/v1/a/", false },
        { "/v1/a", "/v1/ab", false },
        { "/v1/*", "/v1/a", true },
        { "/v1/*", "/v1/", false },
        { "/v1/*", "/v1/a/b", false },
        { "/v1/*", "/v1/a%2Fb", false },
        { "/m/*:run", "/m/x-1:run", true },
        { "/m/*:run", "/m/x:drop;:run", false },
        { "/v1/**", "/v1", true },
        { "/v1/**", "/v1/a/b", true },
        { "/v1/**", "/v10", false },
        { "/", "", true },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_test_message("%s %s", rows[i].pattern, rows[i].path);
        g_assert_cmpint(egress_path_matches(rows[i].pattern, rows[i].path), ==, rows[i].matches);
    }
}

/* However a server decodes a path that we accept, it finds no way up. */
static void test_nothing_climbs(void)
{
    static const char *const pieces[] = { "/",   "/",   ".",  "..",  "a", "%2e",
                                          "%2F", "%25", "2e", "%5c", ";" };
    unsigned accepted = 0;
    for (int round = 0; round < 20000; round++) {
        g_autoptr(GString) path = g_string_new("/");
        for (int count = g_test_rand_int_range(0, 9); count > 0; count--)
            g_string_append(path, pieces[g_test_rand_int_range(0, G_N_ELEMENTS(pieces))]);
        g_autofree char *normal = normalize(path->str);
        if (!normal)
            continue;
        accepted++;
        g_autofree char *again = normalize(normal);
        g_assert_cmpstr(again, ==, normal);
        g_autofree char *decoded = egress_path_decode_fully(normal);
        g_auto(GStrv) segments = g_strsplit_set(decoded, "/\\", -1);
        for (char **segment = segments; *segment; segment++)
            g_assert_false(g_str_equal(*segment, "..") || g_str_has_prefix(*segment, "..;"));
    }
    g_assert_cmpuint(accepted, >, 5000);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/broker/path/normalize", test_normalize);
    g_test_add_func("/broker/path/match", test_match);
    g_test_add_func("/broker/path/nothing-climbs", test_nothing_climbs);
    return g_test_run();
}
