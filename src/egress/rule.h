/* rule.h - one egress rule: [private:]NAME, [private:]*.DOMAIN, ADDRESS or CIDR, each with an
 * optional :PORT; or host:PORT. Presets such as @npm are expanded before they get here. */
#pragma once

#include "base/error.h"
#include "egress/address.h"

#define EGRESS_NAME_SIZE 254
#define EGRESS_RULE_SIZE (EGRESS_NAME_SIZE + sizeof "private:*.:65535")

typedef enum {
    EGRESS_RULE_NAME,
    EGRESS_RULE_WILDCARD, /* names beneath `name`, at any depth, but not `name` itself */
    EGRESS_RULE_RANGE,
    EGRESS_RULE_HOST,
} EgressRuleKind;

typedef struct {
    EgressRuleKind kind;
    bool private_ok;
    uint16_t port; /* 0 means TCP 80 and 443 */
    uint32_t address;
    unsigned prefix;
    char name[EGRESS_NAME_SIZE];
    char text[EGRESS_RULE_SIZE]; /* canonical: equal rules have equal text */
} EgressRule;

/* Fails with "egress.invalid". */
MUST_USE bool egress_rule_parse(const char *text, EgressRule *ret, GError **error);
bool egress_rule_matches_name(const EgressRule *rule, const char *name);

/* Lowers the case and drops one final dot. Refuses all but labels of letters, digits, '-' and '_',
 * and a name that a resolver would read as a number. Every `name` in egress/ has this form. */
MUST_USE bool egress_name_normalize(Reader text, char ret[static EGRESS_NAME_SIZE]);
