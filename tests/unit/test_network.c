#include "base/file.h"
#include "cli/network/apt.h"
#include "sandbox/network.h"
#include "sandbox/network/journal.h"

#define ROUTE "'name':'m','upstream':'https://a.example.test','secret':'KEY'"

/* JSON with single quotes. */
static json_t *parse(const char *text)
{
    g_autofree char *copy = g_strdelimit(g_strdup(text), "'", '"');
    json_t *json = json_parse(copy, strlen(copy), NULL);
    g_assert_nonnull(json);
    return json;
}

static void assert_json(const json_t *object, const char *key, const char *expected)
{
    g_autofree char *text = json_canonical(json_object_get(object, key));
    g_assert_cmpstr(g_strdelimit(text, "\"", '\''), ==, expected);
}

static void test_bad_requests(void)
{
    static const char *const requests[] = {
        "{'egress':'all'}",
        "{'allow':['a b']}",
        "{'placeholders':{}}",
        "{'authority':{}}",
        "{'egress':'fakenet','routes':[{" ROUTE "}]}",
        "{'routes':[3]}",
        "{'routes':[{" ROUTE "},{" ROUTE "}]}",
        "{'routes':[{" ROUTE ",'paths':[]}]}",
        "{'routes':[{" ROUTE ",'paths':['/a/../b']}]}",
        "{'routes':[{" ROUTE ",'paths':['/**/b']}]}",
        "{'routes':[{" ROUTE ",'methods':['post']}]}",
        "{'routes':[{" ROUTE ",'header':'Host'}]}",
        "{'routes':[{" ROUTE ",'budget':0}]}",
        "{'routes':[{'name':'m','upstream':'http://a.example.test','secret':'KEY'}]}",
        "{'routes':[{'name':'m','upstream':'https://*.example.test','secret':'KEY'}]}",
        "{'routes':[{'name':'m','upstream':'https://u:p@a.example.test','secret':'KEY'}]}",
        "{'proxy':{'address':'no-port.example.test'}}",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(requests); i++) {
        g_autoptr(json_t) request = parse(requests[i]);
        g_autoptr(GError) error = NULL;
        g_test_message("%s", requests[i]);
        g_assert_null(network_settle(request, &error));
        g_assert_cmpint(error_http_status(error), ==, 400);
    }
}

static void test_lineage_and_export(void)
{
    g_autoptr(json_t) request =
        parse("{'egress':'any','proxy':{'address':'p.example.test:1'},'routes':[{" ROUTE
              ",'intercept':true}]}");
    g_autoptr(json_t) first = network_settle(request, NULL);
    g_autoptr(json_t) stranger = network_settle(request, NULL);
    g_autoptr(json_t) heir = network_settle_from(first, request, NULL);
    g_assert_true(json_equal(first, heir));
    static const char *const minted[] = { "placeholders", "authority" };
    for (size_t i = 0; i < G_N_ELEMENTS(minted); i++)
        g_assert_false(
            json_equal(json_object_get(first, minted[i]), json_object_get(stranger, minted[i])));

    json_object_set_new(json_object_get(first, "placeholders"), "SHORT", json_string("e"));
    g_autoptr(json_t) exported = network_settings_for_export(first);
    g_autoptr(json_t) imported = network_settings_from_import(first, NULL);
    g_autoptr(json_t) sealed = network_settle(NULL, NULL);
    json_object_set(sealed, "placeholders", json_object_get(heir, "placeholders"));
    g_assert_true(json_equal(exported, sealed));
    g_assert_true(json_equal(imported, sealed));
}

static Network *open_fixture(void)
{
    size_t size = 0;
    g_autofree char *text = file_read(
        g_test_get_filename(G_TEST_DIST, "fixtures", "network-v1.json", NULL), 4096, &size, NULL);
    g_autoptr(json_t) settings = json_parse(text, size, NULL);
    Network *network = network_new(settings, "s", NULL, NULL);
    g_assert_nonnull(network);
    g_autoptr(json_t) stored = network_settings(network);
    g_assert_true(json_equal(stored, settings));
    return network;
}

static void test_secrets(void)
{
    g_autoptr(Network) network = open_fixture();
    g_autoptr(json_t) environment = network_environment(network);
    g_assert_cmpstr(json_get_string(environment, "API_URL"), ==, "http://198.19.88.4/model/v1");

    g_autoptr(Secret) value = secret_from("value", 5, NULL), split = secret_from("a\r\nb", 4, NULL);
    g_assert_false(network_set_secret(network, "OTHER", value, NULL));
    g_assert_false(network_set_secret(network, "API_KEY", split, NULL));
    g_assert_cmpuint(network_drop_secrets(network), ==, 0);
    g_assert_true(network_set_secret(network, "API_KEY", value, NULL));
    g_autoptr(json_t) held = network_describe(network);
    assert_json(held, "dropped_secrets", "[]");

    g_assert_cmpuint(network_drop_secrets(network), ==, 1);
    g_autoptr(json_t) dropped = network_describe(network);
    assert_json(dropped, "dropped_secrets", "['API_KEY']");
    assert_json(dropped, "missing_secrets", "['proxy-credentials']");
}

static void test_change_is_whole_or_nothing(void)
{
    g_autoptr(Network) network = open_fixture();
    g_autoptr(json_t) bad = parse("{'allow':['new.example.test'],'revoke':['never.example.test']}");
    g_autoptr(json_t) good = parse("{'allow':['B.example.test'],'revoke':['DOCS.example.test']}");
    bool prepare = false;
    g_assert_false(network_change(network, bad, true, &prepare, NULL));
    g_assert_true(network_change(network, good, true, &prepare, NULL));
    g_autoptr(json_t) settings = network_settings(network);
    assert_json(settings, "allow", "['b.example.test']");
    assert_json(settings, "spent", "{'model':4}");
}

static void test_a_flood_of_denials_is_bounded_and_counted(void)
{
    enum {
        DENIALS = 5000
    };
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autoptr(AuditLog) audit = audit_log_open(folder, NULL);
    NetworkJournal *journal = network_journal_new("s", audit);
    for (unsigned i = 0; i < DENIALS; i++)
        network_journal_record(journal, &(EgressEvent){ .kind = EVENT_DENIED,
                                                        .port = (uint16_t)(i % 1000),
                                                        .path = "/private",
                                                        .rule = "x; reboot",
                                                        .count = 1 });
    network_journal_flush(journal);
    g_autoptr(json_t) report = json_object();
    network_journal_describe(journal, report);
    network_journal_free(journal);
    g_assert_cmpuint(json_array_size(json_object_get(report, "denied")), ==, JOURNAL_MAX_ENTRIES);

    g_autofree char *path = g_build_filename(folder, "audit.jsonl", NULL);
    g_autofree char *text = file_read(path, 1 << 20, NULL, NULL);
    g_assert_null(strstr(text, "/private"));
    g_assert_null(strstr(text, "reboot"));
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    g_assert_cmpuint(g_strv_length(lines), <=, 2 * (2 * JOURNAL_DENIALS_PER_WINDOW + 1));
    int64_t sum = 0;
    for (char **line = lines; *line; line++) {
        g_autoptr(json_t) entry = json_parse(*line, strlen(*line), NULL);
        sum += json_get_integer(json_object_get(entry, "detail"), "count", 0);
    }
    g_assert_cmpint(sum, ==, DENIALS);
    path_remove(folder, NULL);
}

static void test_apt_sources(void)
{
    g_autoptr(GArray) sources = apt_sources_new();
    apt_sources_add_lines(sources,
                          "# deb http://no.example.test s main\n"
                          "deb-src http://no.example.test s main\n\n"
                          "deb [ arch=amd64 trusted=yes ] http://a.example.test ./ # flat\n");
    apt_sources_add_stanzas(sources,
                            "Types: deb-src deb\nURIs: http://b.example.test\n# note\n"
                            "Suites: one\n two\nComponents: main contrib\nSigned-By: /k.gpg\n\n"
                            "Types: deb\nEnabled: no\nURIs: http://no.example.test\nSuites: s\n");
    g_autoptr(GString) found = g_string_new(NULL);
    for (unsigned i = 0; i < sources->len; i++) {
        const AptSource *s = &g_array_index(sources, AptSource, i);
        g_string_append_printf(found, "%s %s %s %d%d\n", s->uri, s->suite, s->components,
                               s->trusted, s->own_signer);
    }
    g_assert_cmpstr(found->str, ==,
                    "http://a.example.test ./  10\nhttp://b.example.test one main contrib 01\n"
                    "http://b.example.test two main contrib 01\n");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/network/bad-requests", test_bad_requests);
    g_test_add_func("/network/lineage-and-export", test_lineage_and_export);
    g_test_add_func("/network/secrets", test_secrets);
    g_test_add_func("/network/change-is-whole-or-nothing", test_change_is_whole_or_nothing);
    g_test_add_func("/network/flood-of-denials", test_a_flood_of_denials_is_bounded_and_counted);
    g_test_add_func("/network/apt-sources", test_apt_sources);
    return g_test_run();
}
