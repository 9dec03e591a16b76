/* cover.h - whether one grant of egress stays within another. */
#pragma once

#include "base/json.h"

/* Stands for --egress any among rules. */
#define EGRESS_ANY_WORD "any"

/* Whether one of `outer`, which may be NULL, admits all that `rule` does. Either side may say
 * EGRESS_ANY_WORD. What is not a rule covers nothing, and is never covered. */
bool egress_rules_cover(const char *const *outer, const char *rule);

/* The rule that admits a route's upstream, or a proxy; or text that is no rule, if that is not
 * valid. The caller frees it. */
char *egress_rule_of_route(const json_t *json);
char *egress_rule_of_proxy(const json_t *proxy);

/* `network` is a sandbox's settings, a request for them or a change to them. Returns the first
 * thing that it would reach and `outer` does not cover, as a rule to be freed, or NULL. */
char *egress_first_uncovered(const char *const *outer, const json_t *network);
