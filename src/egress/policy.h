/* policy.h - an egress policy and its verdicts. A policy never changes; a change makes a new one.
 */
#pragma once

#include "egress/rule.h"

#define EGRESS_MAX_RULES 512

typedef enum {
    EGRESS_DENY,    /* all but what the rules admit: with rules, the allow list */
    EGRESS_ANY,     /* every public address, and what the rules admit */
    EGRESS_FAKENET, /* everything seems to answer and nothing is dialled; rules count for nothing */
} EgressMode;

typedef enum {
    EGRESS_TCP,
    EGRESS_UDP,
    EGRESS_DNS, /* a look-up: a name with no address or port */
    EGRESS_IP,  /* any other protocol; never allowed */
    EGRESS_PROTOCOL_COUNT,
} EgressProtocol;

typedef enum {
    EGRESS_ALLOWED,
    EGRESS_NOT_LISTED,
    EGRESS_WRONG_PORT,  /* the name or address is listed, for other ports */
    EGRESS_PRIVATE,     /* a private, link-local or host address that no rule names */
    EGRESS_UNSUPPORTED, /* no rule could allow it */
    EGRESS_WRONG_NAME,  /* its TLS SNI or HTTP Host is not allowed; found by the broker */
    EGRESS_NAME_BUDGET, /* a wildcard rule has used up its distinct names */
    EGRESS_TOO_MANY,    /* past a limit on connections or reports */
    EGRESS_REASON_COUNT,
} EgressReason;

typedef struct {
    EgressProtocol protocol;
    const char *name; /* that resolved to `address`; NULL if there is none */
    uint32_t address; /* as the guest sees it: EGRESS_HOST for the host's loopback */
    uint16_t port;
    bool own; /* the address is one of the host's own; only the broker can know */
} EgressTarget;

typedef struct {
    EgressReason reason;
    const EgressRule *rule; /* that allowed it, if one did; borrowed from the policy */
    const char *name;       /* the target's, if any; borrowed */
    bool by_name; /* allowed for its name alone, so any SNI or Host must be allowed as well */
} EgressVerdict;

typedef struct EgressPolicy EgressPolicy;

/* `mode` is "deny", "any" or "fakenet". `rules` ends with NULL, or is NULL. Repeats count once. */
EgressPolicy *egress_policy_new(const char *mode, const char *const *rules, GError **error);
void egress_policy_free(EgressPolicy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EgressPolicy, egress_policy_free)

EgressMode egress_policy_mode(const EgressPolicy *policy);
/* NULL past the last rule. */
const EgressRule *egress_policy_rule(const EgressPolicy *policy, size_t index);
/* The mode and then each rule, separated by spaces. The caller frees it. */
char *egress_policy_format(const EgressPolicy *policy);
EgressPolicy *egress_policy_parse(Reader text, GError **error);

/* May `name` be looked up? If not, no resolver may hear of it. */
EgressVerdict egress_judge_name(const EgressPolicy *policy, const char *name);
/* May the guest be told that `name` has `address`? Pass EGRESS_HOST in place of 127.0.0.1. */
EgressVerdict egress_judge_answer(const EgressPolicy *policy, const char *name, uint32_t address);
/* May this connection be made? TCP to the broker's pinhole always may. */
EgressVerdict egress_judge(const EgressPolicy *policy, const EgressTarget *target);

/* The rule that would allow a denied target, or NULL if none could. The caller frees it. */
char *egress_suggest_rule(const EgressTarget *target, EgressReason reason);
/* Stable words for logs and JSON, such as "not_listed" and "tcp". */
const char *egress_reason_word(EgressReason reason);
const char *egress_protocol_word(EgressProtocol protocol);
