/* rule.h - the insides of a RuleSet, for the code that judges with it. */
#pragma once

#include "rules/condition.h"
#include "rules/endpoint.h"
#include "rules/engine.h"

/* Some calls: those to these tools, with such arguments. */
typedef struct {
    char **tools; /* in which '*' matches anything */
    Conditions *when;
} Selector;

/* An `if_earlier` or an `unless_earlier`. */
typedef struct {
    Selector calls;
    bool negated;  /* unless_earlier, which sees only the caller and its ancestors */
    bool generous; /* an earlier call that may match counts, since that is the safe side */
    GPtrArray *ours, *theirs; /* pointers to arguments that must be the same, now and then */
    unsigned outcomes;        /* a bit for each RuleOutcome that counts */
    int64_t within_ms;        /* or 0 */
    int64_t at_least;
    const char *sum; /* a pointer, or NULL */
    long double above;
    char *identity; /* equal for tests that pick out the same calls in the same way */
} Earlier;

typedef struct {
    const char *id;
    RuleEffect effect;
    Selector calls;
    Earlier earlier[2];
    size_t earlier_count;
} Rule;

struct RuleSet {
    json_t *document;
    char *digest;
    bool host_history;
    GArray *endpoints;
    Rule *rules;
    size_t rule_count;
};

bool selector_names(const Selector *selector, const char *tool);
Truth selector_test(const Selector *selector, const RuleReading *call);
