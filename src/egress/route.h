/* route.h - one way to use a secret: where it goes, in which header, and within which limits. */
#pragma once

#include "base/json.h"
#include "egress/rule.h"

#define EGRESS_MAX_ROUTES 64
#define EGRESS_AUTHORITY_SIZE (EGRESS_NAME_SIZE + sizeof ":65535")

typedef struct {
    char name[EGRESS_NAME_SIZE]; /* a normalised name, or an IPv4 address as text */
    uint16_t port;
} EgressPlace;

/* HOST[:PORT]. With a `default_port` of 0 the port is required. */
MUST_USE bool egress_place_parse(Reader text, uint16_t default_port, EgressPlace *ret);
bool egress_place_equal(const EgressPlace *a, const EgressPlace *b);
/* Leaves out a port equal to `default_port`. Returns `text`. */
char *egress_place_format(const EgressPlace *place, uint16_t default_port,
                          char text[static EGRESS_AUTHORITY_SIZE]);
/* The rule that admits just this place. The caller frees it. */
char *egress_place_rule(const EgressPlace *place);

/* docs/broker.md describes each field. The constant strings are borrowed from the JSON. */
typedef struct {
    const char *name, *upstream, *secret, *header;
    const char *base_url_env, *base_url_suffix, *placeholder_env, *placeholder_prefix;
    const char *placeholder; /* NULL until the settings have one */
    EgressPlace place;
    char *prefix;            /* of the upstream's path, without a final slash */
    char **methods, **paths; /* empty for all */
    int64_t budget;          /* -1 for no limit */
    bool intercept;
} EgressRoute;

/* Fails with "route.invalid". Clear *ret either way. */
MUST_USE bool egress_route_parse(const json_t *json, EgressRoute *ret, GError **error);
void egress_route_clear(EgressRoute *route);

bool egress_route_limits_paths(const EgressRoute *route);
bool egress_route_admits_method(const EgressRoute *route, const char *method);
/* `path` is normalised, and includes the prefix. */
bool egress_route_admits_path(const EgressRoute *route, const char *path);

bool egress_is_variable_name(const char *text);
/* Whether `text` is not empty, and has only letters, digits and those of `others`. */
bool egress_is_word(const char *text, const char *others);
