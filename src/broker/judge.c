#include "broker/judge.h"

#include "egress/path.h"

#define NO_HEADER SIZE_MAX

/* The routes among which one request may choose. */
typedef struct {
    const EgressRoute *routes[EGRESS_MAX_ROUTES];
    size_t count;
} Candidates;

void route_verdict_clear(RouteVerdict *verdict)
{
    g_clear_pointer(&verdict->target, g_free);
}

static bool text_mentions(const EgressSettings *settings, const char *text)
{
    for (size_t i = 0; i < settings->route_count; i++)
        if (credential_mentioned(text, settings->routes[i].placeholder))
            return true;
    return false;
}

static bool head_mentions(const EgressSettings *settings, const HttpHead *head, size_t except)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (i != except && (text_mentions(settings, head->headers[i].name) ||
                            text_mentions(settings, head->headers[i].value)))
            return true;
    return text_mentions(settings, head->method) || text_mentions(settings, head->target);
}

bool judge_mentions_placeholder(const EgressSettings *settings, const HttpHead *head)
{
    return head_mentions(settings, head, NO_HEADER);
}

bool judge_is_download(const HttpHead *head)
{
    bool fetches = g_str_equal(head->method, "GET") || g_str_equal(head->method, "HEAD");
    return fetches && (head->framing == HTTP_BODY_NONE ||
                       (head->framing == HTTP_BODY_LENGTH && head->length == 0));
}

/* With a token of its own, a guest could store what it steals in another account at that host. */
static bool holds_token(const Candidates *candidates, const HttpHeader *header)
{
    static const char *const usual[] = { "authorization", "x-api-key", "api-key", "x-goog-api-key",
                                         "private-token" };
    if (!*header->value)
        return false;
    for (size_t i = 0; i < G_N_ELEMENTS(usual); i++)
        if (g_ascii_strcasecmp(header->name, usual[i]) == 0)
            return true;
    for (size_t i = 0; i < candidates->count; i++)
        if (g_ascii_strcasecmp(header->name, candidates->routes[i]->header) == 0)
            return true;
    return false;
}

/* Keeps only the routes whose placeholder is in their own header at `index`, if there are any. */
static bool narrow_to_presented(Candidates *candidates, const HttpHead *head, size_t index,
                                Presentation *ret)
{
    const HttpHeader *header = &head->headers[index];
    size_t kept = 0;
    for (size_t i = 0; i < candidates->count; i++) {
        const EgressRoute *route = candidates->routes[i];
        Presentation presentation;
        if (g_ascii_strcasecmp(header->name, route->header) == 0 &&
            credential_presented(header->value, route->placeholder, &presentation)) {
            candidates->routes[kept++] = route;
            *ret = presentation;
        }
    }
    if (kept)
        candidates->count = kept;
    return kept > 0;
}

static Refusal judge_credential(const EgressSettings *settings, Candidates *candidates,
                                const HttpHead *head, RouteVerdict *verdict)
{
    size_t tokens = 0;
    for (size_t i = 0; i < head->header_count; i++)
        tokens += holds_token(candidates, &head->headers[i]);
    verdict->header = NO_HEADER;
    for (size_t i = 0; i < head->header_count && !verdict->credentialed; i++) {
        verdict->credentialed = narrow_to_presented(candidates, head, i, &verdict->presentation);
        verdict->header = verdict->credentialed ? i : NO_HEADER;
    }
    if (head_mentions(settings, head, verdict->header) ||
        (verdict->credentialed && (text_mentions(settings, verdict->presentation.before) ||
                                   text_mentions(settings, verdict->presentation.after))))
        return REFUSAL_STRAY_PLACEHOLDER;
    return candidates->count && tokens > verdict->credentialed ? REFUSAL_FOREIGN_TOKEN
                                                               : REFUSAL_NONE;
}

/* `base` goes before the target's path, which cannot climb out of it. */
static Refusal judge_limits(const EgressRoute *route, const char *method, const char *base,
                            const char *target, char **ret_target)
{
    if (!egress_route_admits_method(route, method))
        return REFUSAL_METHOD;
    /* Some services give meaning to a path's exact spelling, so an unlimited one is left alone. */
    if (!egress_route_limits_paths(route)) {
        *ret_target = g_strconcat(*target == '/' ? "" : "/", target, NULL);
        return REFUSAL_NONE;
    }
    size_t length = strcspn(target, "?");
    g_autofree char *normal =
        length ? egress_path_normalize(reader_of(target, length)) : g_strdup(*base ? "" : "/");
    g_autofree char *path = normal ? g_strconcat(base, normal, NULL) : NULL;
    if (!path || !egress_route_admits_path(route, path))
        return REFUSAL_PATH;
    *ret_target = g_strconcat(path, &target[length], NULL);
    return REFUSAL_NONE;
}

RouteVerdict judge_pinhole(const EgressSettings *settings, const HttpHead *head)
{
    RouteVerdict verdict = { .refusal = REFUSAL_NO_ROUTE };
    if (*head->target != '/')
        return verdict;
    const char *rest = &head->target[1];
    Reader name = reader_of(rest, strcspn(rest, "/?"));
    for (size_t i = 0; i < settings->route_count; i++)
        if (reader_equals(name, settings->routes[i].name))
            verdict.route = &settings->routes[i];
    if (!verdict.route)
        return verdict;

    Candidates candidates = { { verdict.route }, 1 };
    verdict.refusal = judge_credential(settings, &candidates, head, &verdict);
    if (!verdict.refusal && !verdict.credentialed)
        verdict.refusal = REFUSAL_NO_PLACEHOLDER;
    if (!verdict.refusal)
        verdict.refusal = judge_limits(verdict.route, head->method, verdict.route->prefix,
                                       &rest[name.left], &verdict.target);
    return verdict;
}

RouteVerdict judge_intercepted(const EgressSettings *settings, const EgressPlace *place,
                               const HttpHead *head)
{
    Candidates candidates = { 0 };
    for (size_t i = 0; i < settings->route_count; i++)
        if (settings->routes[i].intercept && egress_place_equal(&settings->routes[i].place, place))
            candidates.routes[candidates.count++] = &settings->routes[i];

    RouteVerdict verdict = { 0 };
    verdict.refusal = judge_credential(settings, &candidates, head, &verdict);
    if (verdict.refusal)
        return verdict;
    verdict.refusal = REFUSAL_NO_ROUTE;
    for (size_t i = 0; i < candidates.count && verdict.refusal; i++) {
        verdict.route = candidates.routes[i];
        verdict.refusal =
            judge_limits(verdict.route, head->method, "", head->target, &verdict.target);
    }
    return verdict;
}
