#include "imager/registry.h"

#include "image/reference.h"
#include "imager/challenge.h"
#include "imager/jobs.h"
#include "imager/peer.h"

#define DEFAULT_REGISTRY_HOST "registry-1." REFERENCE_DEFAULT_REGISTRY
#define REDIRECTS_MAX 10
#define ATTEMPTS_MAX 5
#define FIRST_PAUSE_MS 200
#define PAUSE_MAX_MS 30000

struct Registry {
    const char *name, *repository, *actions, *credentials;
    Web *web;
    char *base; /* ends in "/v2/" */
    char *authorization;
};

static const char *credential(const Registry *registry, const char *kind)
{
    return g_str_has_prefix(registry->credentials, kind) ? &registry->credentials[strlen(kind)]
                                                         : NULL;
}

static bool check_scheme(const Registry *registry, const char *url, GError **error)
{
    return g_str_has_prefix(url, "https://") || g_str_has_prefix(registry->base, "http://") ||
           fail(error, "registry.denied", "%s sent us to an address without TLS", registry->name);
}

/* Credentials go only to the origin that they are for. */
static bool follow(const Registry *registry, WebRequest request, const char *origin,
                   WebAnswer *answer, GError **error)
{
    const char *authorization = request.authorization;
    g_autofree char *url = g_strdup(request.url);
    for (int hop = 0; hop <= REDIRECTS_MAX; hop++) {
        bool at_origin = web_same_origin(url, origin);
        request.url = url;
        request.authorization = at_origin ? authorization : NULL;
        if (!check_scheme(registry, url, error) ||
            !web_exchange(registry->web, &request, answer, error))
            return false;
        if (!at_origin)
            g_clear_pointer(&answer->challenge, g_free);
        if (answer->status / 100 != 3 || !answer->location || request.content_type)
            return true;
        g_free(url);
        url = g_steal_pointer(&answer->location);
    }
    return fail(error, "registry.failed", "%s redirected us more than %d times", registry->name,
                REDIRECTS_MAX);
}

static json_t *body_of(const WebAnswer *answer)
{
    return answer->body->len ? json_parse(answer->body->data, answer->body->len, NULL) : NULL;
}

static bool check_status(const Registry *registry, const WebAnswer *answer, GError **error)
{
    if (answer->status / 100 == 2)
        return true;
    g_autoptr(json_t) body = body_of(answer);
    const char *said =
        json_get_string(json_array_get(json_object_get(body, "errors"), 0), "message");
    const char *subject = registry->repository ? registry->repository : "the login";
    said = said ? said : "no reason given";
    if (answer->status == 401 || answer->status == 403)
        return fail(error, "registry.denied",
                    "%s refused %s: %.200s\nCheck the name, and run `docker login %s`.",
                    registry->name, subject, said, registry->name);
    if (answer->status == 404)
        return fail(error, "image.not_found",
                    "%s has no such tag or digest in %s: %.200s\nCheck the name and the tag.",
                    registry->name, subject, said);
    bool passing = answer->status == 408 || answer->status == 429 || answer->status / 100 == 5;
    return fail(error, passing ? "registry.busy" : "registry.failed", "%s answered %ld: %.200s",
                registry->name, answer->status, said);
}

static void add_parameter(GString *query, const char *name, const char *value)
{
    if (!value)
        return;
    g_string_append_printf(query, "%s%s=", query->len ? "&" : "", name);
    g_string_append_uri_escaped(query, value, NULL, FALSE);
}

static char *fetch_token(const Registry *registry, const json_t *challenge, GError **error)
{
    const char *realm = json_get_string(challenge, "realm");
    const char *identity = credential(registry, "Identity ");
    g_autofree char *scope =
        registry->repository
            ? g_strdup_printf("repository:%s:%s", registry->repository, registry->actions)
            : NULL;
    g_autoptr(GString) query = g_string_new(NULL);
    add_parameter(query, "client_id", "kosa8");
    add_parameter(query, "service", json_get_string(challenge, "service"));
    add_parameter(query, "scope", scope);
    add_parameter(query, "grant_type", identity ? "refresh_token" : NULL);
    add_parameter(query, "refresh_token", identity);
    g_autofree char *url = g_strconcat(realm, strchr(realm, '?') ? "&" : "?", query->str, NULL);

    WebRequest get = { "GET", url, credential(registry, "Basic ") ? registry->credentials : NULL };
    WebRequest post = { "POST", realm, .content_type = "application/x-www-form-urlencoded",
                        .body = reader_of(query->str, query->len) };
    g_auto(WebAnswer) answer = { 0 };
    if (!follow(registry, identity ? post : get, realm, &answer, error) ||
        !check_status(registry, &answer, error))
        return NULL;
    g_autoptr(json_t) body = body_of(&answer);
    const char *token = json_get_string(body, "token");
    token = token && *token ? token : json_get_string(body, "access_token");
    return token ? g_strconcat("Bearer ", token, NULL)
                 : fail_null(error, "registry.failed", "%s gave no token", registry->name);
}

/* Without a way to meet the challenge, it changes nothing. */
static bool authenticate(Registry *registry, const char *header, GError **error)
{
    g_autoptr(json_t) challenge = challenge_parse(reader_of(header, strlen(header)));
    const char *scheme = json_get_string(challenge, "scheme");
    g_clear_pointer(&registry->authorization, g_free);
    if (credential(registry, "Bearer ") ||
        (g_str_equal(scheme, "basic") && credential(registry, "Basic ")))
        registry->authorization = g_strdup(registry->credentials);
    else if (g_str_equal(scheme, "bearer") && json_get_string(challenge, "realm"))
        return (registry->authorization = fetch_token(registry, challenge, error)) != NULL;
    return true;
}

static bool attempt(Registry *registry, const WebRequest *request, WebAnswer *answer,
                    GError **error)
{
    WebRequest sent = *request;
    sent.authorization = registry->authorization;
    if (!follow(registry, sent, registry->base, answer, error))
        return false;
    if (answer->status == 401 && answer->challenge) {
        if (!authenticate(registry, answer->challenge, error))
            return false;
        sent.authorization = registry->authorization;
        if (sent.authorization && !follow(registry, sent, registry->base, answer, error))
            return false;
    }
    return check_status(registry, answer, error);
}

bool registry_call(Registry *registry, const WebRequest *request, WebAnswer *answer, GError **error)
{
    for (int failures = 0;; failures++) {
        uint64_t before = request->from;
        g_autoptr(GError) problem = NULL;
        if (attempt(registry, request, answer, &problem))
            return true;
        failures = request->from > before ? 0 : failures;
        int64_t pause_ms = MAX(FIRST_PAUSE_MS << failures, answer->retry_after_ms);
        if (!error_is(problem, "registry.busy") || failures + 1 == ATTEMPTS_MAX ||
            pause_ms > PAUSE_MAX_MS) {
            g_propagate_error(error, g_steal_pointer(&problem));
            return false;
        }
        g_usleep((unsigned long)pause_ms * 1000);
    }
}

static bool greet(Registry *registry, const char *scheme, GError **error)
{
    bool is_default = g_str_equal(registry->name, REFERENCE_DEFAULT_REGISTRY);
    g_free(registry->base);
    registry->base =
        g_strdup_printf("%s://%s/v2/", scheme, is_default ? DEFAULT_REGISTRY_HOST : registry->name);
    g_auto(WebAnswer) answer = { 0 };
    return web_exchange(registry->web, &(WebRequest){ "GET", registry->base }, &answer, error);
}

Registry *registry_open(const char *name, const char *repository, const char *actions,
                        const char *credentials, GError **error)
{
    g_autoptr(Registry) registry = g_new(Registry, 1);
    *registry = (Registry){ name, repository, actions, credentials, web_new(error) };
    if (!registry->web)
        return NULL;
    g_autoptr(GError) problem = NULL;
    if (!greet(registry, "https", &problem) &&
        !(peer_may_lack_tls(name, g_getenv("KOSA8_INSECURE_REGISTRIES")) &&
          greet(registry, "http", NULL)) &&
        !error_is(problem, "registry.busy")) {
        g_propagate_error(error, g_steal_pointer(&problem));
        return NULL;
    }
    web_settle(registry->web);
    return g_steal_pointer(&registry);
}

void registry_free(Registry *registry)
{
    if (!registry)
        return;
    web_free(registry->web);
    g_free(registry->base);
    g_free(registry->authorization);
    g_free(registry);
}

char *registry_url(const Registry *registry, const char *kind, const char *name)
{
    return g_strdup_printf("%s%s/%s/%s", registry->base, registry->repository, kind, name);
}

json_t *job_login(const json_t *request, const char *credentials, GError **error)
{
    g_autoptr(Registry) registry =
        registry_open(json_get_string(request, "registry"), NULL, NULL, credentials, error);
    g_auto(WebAnswer) answer = { 0 };
    return registry &&
                   registry_call(registry, &(WebRequest){ "GET", registry->base }, &answer, error)
               ? json_object()
               : NULL;
}
