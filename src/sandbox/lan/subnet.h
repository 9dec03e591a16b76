/* subnet.h - one network: its members, their addresses and names, and its switch.
 *
 * Only one thread may use it at a time. Nothing here is stored until the roster stores it. */
#pragma once

#include "base/json.h"
#include "sandbox/lan/switch.h"

typedef struct {
    char *id, *name; /* the sandbox's */
    uint32_t address;
    char **aliases;
    int line; /* to its kosa8-net while it runs, and otherwise -1 */
} Member;

typedef struct {
    char *name;
    uint32_t base;
    json_t *facts;      /* {id, created, labels, owner?} */
    GPtrArray *members; /* in the order that they joined */
    Switch *hub;        /* NULL while no member runs */
} Subnet;

/* Takes `facts`. */
Subnet *subnet_new(const char *name, uint32_t base, json_t *facts);
void subnet_free(Subnet *subnet);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Subnet, subnet_free)

/* Without `omitted`, which may be NULL. */
json_t *subnet_to_json(const Subnet *subnet, const Member *omitted);
/* `sandboxes` maps each sandbox's ID to its name. A member that is not among them is left out. */
Subnet *subnet_from_json(const char *name, const json_t *stored, const json_t *sandboxes,
                         GError **error);
json_t *subnet_describe(const Subnet *subnet);
json_t *subnet_describe_membership(const Subnet *subnet, const Member *member);

Member *subnet_member(const Subnet *subnet, const char *id);
/* `aliases` is an array of strings, or NULL. */
Member *subnet_add(Subnet *subnet, const char *id, const char *name, const json_t *aliases,
                   GError **error);
void subnet_remove(Subnet *subnet, Member *member);

/* Serves the member through a copy of `line` from now on, or not at all if that is -1. */
MUST_USE bool subnet_set_line(Subnet *subnet, Member *member, int line, GError **error);
/* Tells the running members of each other, after replacing a switch that has ended. */
void subnet_refresh(Subnet *subnet);
