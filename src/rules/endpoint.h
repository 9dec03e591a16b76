/* endpoint.h - one entry of `tools`: the HTTP requests that go by a tool's name. */
#pragma once

#include "egress/route.h"
#include "rules/call.h"

typedef struct {
    const char *tool, *method; /* borrowed from the JSON */
    EgressPlace place;
    bool any_port;
    char **segments; /* each is literal, {NAME}, or at the end {NAME...} */
} Endpoint;

/* Fails with "rules.invalid". Clear *ret either way. */
MUST_USE bool endpoint_parse(const char *tool, const json_t *json, Endpoint *ret, GError **error);
void endpoint_clear(Endpoint *endpoint);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Endpoint, endpoint_clear)
/* An array of Endpoint, from `tools` whose every entry has been checked. */
GArray *endpoints_parse(const json_t *tools);

bool endpoints_overlap(const Endpoint *a, const Endpoint *b);
/* The path's arguments as a new object, or NULL if the request is not for this endpoint.
 * `segments` are those of the request's path, decoded. */
json_t *endpoint_match(const Endpoint *endpoint, const RuleRequest *request, char **segments);
/* The name in {NAME} or {NAME...}, or NULL for a literal segment. The caller frees it. */
char *endpoint_parameter(const char *segment);
/* What lies between and after its slashes. Free with g_strfreev(). */
char **endpoint_split_path(const char *path);
