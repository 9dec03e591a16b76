/* route.h - what the daemon knows about each thing that it can be asked to do. */
#pragma once

#include "daemon/request.h"

typedef enum {
    CLASS_MISSING,     /* a row that forgot to say; the daemon will not start */
    CLASS_READ,        /* changes nothing, and is not logged */
    CLASS_CONTAINED,   /* changes only what is inside a sandbox, or adds to our own state */
    CLASS_ESCALATING,  /* widens what a sandbox can reach or use */
    CLASS_DESTRUCTIVE, /* may lose work */
} RouteClass;

/* Who may use a route, besides the daemon's own user. Others' sandboxes and snapshots are not
 * found, on any route. An auditor may use every read, and nothing else. */
typedef enum {
    /* Beneath a sandbox or snapshot: people and, unless it escalates, agents. Elsewhere: nobody. */
    OPEN_BY_PATH,
    OPEN_TO_PEOPLE,
    OPEN_TO_AGENTS,   /* and people. It must keep to what caller_sees() and the grant allow. */
    OPEN_TO_AUDITORS, /* alone, even though it is logged */
} RouteAudience;

/* A table of these ends with a zeroed row. */
typedef struct {
    const char *method;
    const char *path; /* a whole segment may be {name} or {item} */
    RouteClass class;
    const char *action;   /* in the audit log; NULL only for a read */
    Operation *operation; /* this or a handler */
    Handler *handler;
    /* For a handler, a tool or a file. For an operation, the argument that {item} becomes. */
    const char *subject;
    RouteAudience open;
    bool raw_body; /* the handler reads the body itself */
    bool upgrades;
    bool any_version; /* serves a CLI of another version */
} Route;

/* Every route of the API. */
extern const Route api_routes[];

/* Refuses a table in which a route has no class, would go unlogged, or appears twice. */
MUST_USE bool routes_check(const Route *routes, GError **error);

/* `path` has no query. The caller frees *ret_name and *ret_item, which may be NULL. */
const Route *routes_find(const Route *routes, const char *method, const char *path, char **ret_name,
                         char **ret_item, GError **error);
/* "a=1&b=true&c=x" as an object, with its integers and booleans typed. */
json_t *route_parse_query(const char *query, GError **error);

/* One such value, from UTF-8. */
json_t *route_typed_value(const char *text);

const char *route_class_name(RouteClass class);
