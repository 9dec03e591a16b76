#include "daemon/access/identity.h"
#include "daemon/access/permission.h"
#include "govern/grant.h"
#include "govern/token.h"
#include "govern_support.h"

#define HOUR_MS 3600000
#define PEOPLE                                                                                     \
    "people: [{email: a@x.test, user: 1001}, {email: a@x.test.b, user: bee},"                      \
    " {email: c@x.test, user: 1003, auditor: true}, {email: d@x.test, user: 1004},"                \
    " {email: e@x.test, user: dee}, {email: f@x.test}]"

static bool resolve(const Place *place, const char *people, Caller peer, Credentials shown,
                    Caller *ret, GError **error)
{
    g_autoptr(Policy) policy = policy_with(1, people, NULL);
    g_autoptr(json_t) grant = NULL;
    return identity_resolve(policy, place->store, &peer, &shown, ret, &grant, error);
}

#define RESOLVE(people, peer, header, code)                                                        \
    assert_outcome(resolve(place, people, peer, (Credentials){ header }, &caller, error), code)

static Caller peer_of(uid_t uid, const char *login)
{
    Caller peer = { .uid = uid };
    g_strlcpy(peer.name, login, sizeof peer.name);
    return peer;
}

static void test_people(Place *place, const void *unused)
{
    Caller caller;
    RESOLVE(PEOPLE, peer_of(1001, "uid:1001"), NULL, NULL);
    g_assert_cmpstr(caller.name, ==, "a@x.test");
    g_assert_true(caller_owns(&caller, "a@x.test") && caller_owns(&caller, "a@x.test/helper"));
    g_assert_false(caller_sees(&caller, "a@x.test.b") || caller_sees(&caller, NULL) ||
                   caller_sees(&caller, "/helper"));
    RESOLVE("", caller, NULL, "daemon.denied");
    RESOLVE(PEOPLE, peer_of(1002, "bee"), NULL, NULL);
    g_assert_cmpstr(caller.owner, ==, "a@x.test.b");
    RESOLVE(PEOPLE, peer_of(1003, "cee"), NULL, NULL);
    g_assert_true(caller.kind == CALLER_AUDITOR && caller_sees(&caller, NULL));
    g_assert_false(caller_owns(&caller, "a@x.test"));
    assert_outcome(resolve(place, PEOPLE, caller, (Credentials){ .agent = "a" }, &caller, error),
                   "token.denied");

    RESOLVE(PEOPLE, peer_of(1004, "dee"), NULL, "daemon.denied");
    RESOLVE(PEOPLE, peer_of(7, "1001"), NULL, "daemon.denied");
    RESOLVE(PEOPLE, peer_of(7, "f@x.test"), NULL, "daemon.denied");
    RESOLVE(PEOPLE, peer_of(0, "root"), NULL, "daemon.denied");
}

static char *bearer_for(const Place *place, const char *owner, int64_t life_ms)
{
    Caller person = caller_of_owner(owner);
    g_autoptr(json_t) issued =
        token_issue(place->store, &person, &(TokenRequest){ "helper", life_ms }, NULL);
    return g_strconcat("Bearer ", json_get_string(issued, "token"), NULL);
}

static void test_tokens(Place *place, const void *unused)
{
    Caller caller, stranger = peer_of(7, "stranger"), owner = caller_of_owner(NULL);
    g_autofree char *bearer = bearer_for(place, "a@x.test", HOUR_MS);
    RESOLVE(PEOPLE, stranger, bearer, NULL);
    Caller agent = caller;
    g_assert_true(agent.kind == CALLER_AGENT && caller_owns(&agent, "a@x.test/helper"));
    g_assert_false(caller_sees(&agent, "a@x.test") || caller_sees(&agent, "a@x.test/helper2") ||
                   caller_sees(&agent, "/helper") || caller_sees(&agent, NULL));
    RESOLVE(PEOPLE, owner, bearer, NULL);
    g_assert_false(caller.is_operator);
    RESOLVE("", stranger, bearer, "token.denied");
    RESOLVE("people: [{email: a@x.test, user: u, auditor: true}]", stranger, bearer,
            "token.denied");

    /* A bad token never falls back to the peer. */
    g_autofree char *wrong = g_strdup(bearer);
    wrong[strlen(wrong) - 1] ^= 1;
    RESOLVE(PEOPLE, owner, wrong, "token.denied");
    RESOLVE(PEOPLE, owner, "Basic eDp5", "token.denied");
    RESOLVE(PEOPLE, owner, "Bearer kosa8_", "token.denied");

    Caller other = caller_of_owner("d@x.test"), person = caller_of_owner("a@x.test");
    assert_outcome(token_revoke(place->store, &other, agent.token, error), "token.not_found");
    assert_outcome(token_revoke(place->store, &other, "helper", error), "token.not_found");
    RESOLVE(PEOPLE, agent, NULL, NULL);
    json_decref(token_revoke(place->store, &person, "helper", NULL));
    RESOLVE(PEOPLE, agent, NULL, "token.denied");
    RESOLVE(PEOPLE, stranger, bearer, "token.denied");

    g_autofree char *brief = bearer_for(place, NULL, 1);
    g_usleep(2000);
    RESOLVE("", owner, brief, "token.denied");
    assert_outcome(token_issue(place->store, &owner, &(TokenRequest){ "a", INT64_MAX }, error),
                   "token.invalid");
}

static void test_version_1_token_opens(Place *place, const void *unused)
{
    const char *path = g_test_get_filename(G_TEST_DIST, "fixtures", "token-v1.json", NULL);
    g_autoptr(json_t) fixture = json_load_file(path, 0, NULL);
    g_assert_true(store_put_all(place->store, "token", json_object_get(fixture, "records"), NULL));
    Caller agent;
    g_autoptr(json_t) grant = NULL;
    assert_outcome(
        token_identify(place->store, json_get_string(fixture, "token"), &agent, &grant, error),
        NULL);
    g_assert_cmpstr(agent.owner, ==, "first@example.test/builder");
    assert_outcome(grant_check_port(grant, 8080, error), NULL);
}

static const Route *route_for(const char *action)
{
    for (const Route *route = api_routes; route->method; route++)
        if (g_strcmp0(route->action, action) == 0)
            return route;
    g_error("no route has the action %s", action);
}

#define SECRET(name, upstream)                                                                     \
    "{'network': {'routes': [{'name': 'r', 'secret': '" name "', 'upstream': '" upstream "'}]}}"

static void test_grants(void)
{
    static const struct {
        const char *args;
        bool by_least, by_granted;
    } cases[] = {
        { "{'name': 'a', 'network': {'egress': 'fakenet'}}", true, true },
        { "{'network': {'allow': ['a.x.test']}}", false, true },
        { "{'network': {'allow': ['y.test']}}", false, false },
        { "{'network': {'egress': 'any'}}", false, false },
        { "{'network': {'proxy': {'address': 'y.test:3128'}}}", false, false },
        { SECRET("KEY", "https://api.test/v1/chat"), false, true },
        { SECRET("KEY", "https://api.test/v11"), false, false },
        { SECRET("KEY", "https://api.test"), false, false },
        { SECRET("KEY", "https://api.test:444/v1"), false, false },
        { SECRET("KEY", "https://a.x.test/v1"), false, false },
        { SECRET("OTHER", "https://api.test/v1"), false, false },
        { "{'live': '/srv/app/src'}", false, true },
        { "{'live': '/srv/application'}", false, false },
        { "{'workspace': '/srv/app/../other'}", false, false },
        { "{'mounts': [{'type': 'bind', 'source': '/srv/app'}]}", false, true },
        { "{'mounts': [{'type': 'volume', 'source': 'data'}]}", false, false },
        { "{'ports': [{'host': 8080, 'guest': 80}]}", false, true },
        { "{'ports': [{'host': 8081, 'guest': 80}]}", false, false },
        { "{'not_yet_invented': true}", false, false },
    };
    g_autoptr(json_t) grant = json_of("{'egress': ['*.x.test'], 'secrets': ['KEY@api.test/v1'],"
                                      " 'paths': ['/srv/app'], 'ports': [8080]}");
    assert_outcome(grant_check_form(grant, error), NULL);
    Caller agent = caller_of_owner("/helper");
    const Route *create = route_for("sandbox.create");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) args = json_of(cases[i].args);
        Request least = { .caller = &agent, .args = args };
        Request granted = { .caller = &agent, .args = args, .grant = grant };
        if (permission_check_args(create, &least, NULL) != cases[i].by_least ||
            permission_check_args(create, &granted, NULL) != cases[i].by_granted)
            g_error("wrong for %s", cases[i].args);
    }
}

static void test_routes(void)
{
    Caller agent = caller_of_owner("/helper"), person = caller_of_owner("a@x.test");
    Caller auditor = { .kind = CALLER_AUDITOR };
    g_autoptr(json_t) scope = json_of("{'actions': ['files.*']}");
    assert_outcome(permission_check_route(route_for("files.read"), &agent, scope, error), NULL);
    assert_outcome(permission_check_route(route_for("sandbox.exec"), &agent, scope, error),
                   "grant.denied");
    g_assert_false(permission_check_route(route_for("system.prune"), &person, NULL, NULL));

    static const char *const never[] = { "token.*",    "approval.*",     "rules.*",
                                         "system.*",   "sandbox.commit", "snapshot.*port",
                                         "mcp.approve" };
    for (const Route *route = api_routes; route->method; route++) {
        for (size_t i = 0; route->action && i < G_N_ELEMENTS(never); i++)
            if (g_pattern_match_simple(never[i], route->action) &&
                permission_check_route(route, &agent, NULL, NULL))
                g_error("%s is open to agents", route->action);
        if (route->class != CLASS_READ && permission_check_route(route, &auditor, NULL, NULL) &&
            !g_str_has_suffix(route->action, ".export"))
            g_error("%s is open to auditors", route->action);
    }
    const Route unmarked = { "GET", "/v1/new", CLASS_READ };
    g_assert_false(permission_check_route(&unmarked, &agent, NULL, NULL) ||
                   permission_check_route(&unmarked, &person, NULL, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    ADD_IN_PLACE("/identity/people", test_people);
    ADD_IN_PLACE("/identity/tokens", test_tokens);
    ADD_IN_PLACE("/identity/version-1-token-opens", test_version_1_token_opens);
    g_test_add_func("/identity/grants", test_grants);
    g_test_add_func("/identity/routes", test_routes);
    return g_test_run();
}
