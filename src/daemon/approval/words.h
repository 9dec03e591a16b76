/* words.h - effects that several routes share, and pieces of sentences. The caller frees each. */
#pragma once

#include "daemon/approval/step.h"

/* An array of one string, or NULL for NULL, as step_add_effect() takes it. */
json_t *one_value(const char *text);
/* "a, b, c" from an array of strings. */
char *words_join(const json_t *strings);

/* The mode, rules and proxy of a network's settings, or of a change to them. */
void describe_egress(Step *step, const json_t *network);
void describe_secrets(Step *step, const json_t *network);
void describe_ports(Step *step, const json_t *ports);
/* The secrets that the sandbox in the path has now. */
void describe_kept_secrets(Step *step);
/* A "ttl_ms" above zero. `name` may be NULL. */
void describe_ttl(Step *step, const char *name);

/* As the API describes that of the sandbox in the path, or NULL. */
json_t *network_of_target(const Step *step);
/* The digest of a call's "rules", or NULL if it has none. */
char *rules_digest_of(const json_t *args);
