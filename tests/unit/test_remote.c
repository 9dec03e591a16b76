/* The addresses of remote daemons, and the stored form of a remote token. */
#include "base/file.h"
#include "govern/token.h"
#include "http/tls_socket.h"

static void test_addresses(void)
{
    static const struct {
        const char *text, *host;
        uint16_t port;
    } cases[] = {
        { "tls://lab.example.test:7443", "lab.example.test", 7443 },
        { "192.0.2.1:1", "192.0.2.1", 1 },
        { "tls://[::1]:65535", "::1", 65535 },
        { "tls://host" },
        { "tls://host:" },
        { "tls://:7443" },
        { "tls://host:0" },
        { "tls://host:65536" },
        { "tls://host:7443/path" },
        { "tls://user@host:7443" },
        { "tls://[::1:7443" },
        { "tls://::1:7443" },
        { "tcp://host:7443" },
        { "" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *host = NULL;
        uint16_t port = 0;
        g_assert_cmpint(tls_socket_parse(cases[i].text, &host, &port, NULL), ==, !!cases[i].host);
        g_assert_cmpstr(host, ==, cases[i].host);
        g_assert_cmpuint(port, ==, cases[i].port);
    }
}

static void test_stored_token(void)
{
    const char *path = g_test_get_filename(G_TEST_DIST, "fixtures", "token-v2.json", NULL);
    g_autoptr(json_t) fixture = json_load_file(path, 0, NULL), grant = NULL;
    g_autofree char *folder = g_dir_make_tmp(NULL, NULL);
    g_autofree char *file = g_build_filename(folder, "state.db", NULL);
    g_autoptr(Store) store = store_open(file, NULL);
    g_assert_true(store_put_all(store, "token", json_object_get(fixture, "records"), NULL));
    Caller caller;
    g_assert_true(token_identify(store, json_get_string(fixture, "token"), &caller, &grant, NULL));
    g_assert_cmpstr(caller.owner, ==, "remote:laptop");
    g_assert_true(caller.kind == CALLER_PERSON && caller_is_tenant(&caller));
    g_assert_false(caller_sees(&caller, NULL));
    g_assert_false(caller_mark_is_remote("remote:laptop@example.test"));

    /* Or anyone on a shared server could outlast the policy's listing of them. */
    Caller tenant = caller_of_owner("first@example.test"), own = caller_of_owner(NULL);
    TokenRequest wanted = { "laptop", 1000, .role = "remote" };
    g_assert_null(token_issue(store, &tenant, &wanted, NULL));
    g_autoptr(json_t) issued = token_issue(store, &own, &wanted, NULL);
    g_assert_cmpstr(json_get_string(issued, "role"), ==, "remote");
    g_assert_true(path_remove(folder, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/remote/addresses", test_addresses);
    g_test_add_func("/remote/stored-token", test_stored_token);
    return g_test_run();
}
