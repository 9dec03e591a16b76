/* trial.h - one value being held against one schema object, as a keyword's check sees it. */
#pragma once

#include "schema/node.h"

/* How much text one step of the budget pays for. */
#define BYTES_PER_STEP 32

typedef struct Run Run;

struct Trial {
    Run *run;
    const Node *node;
    const json_t *value;
    /* For each item or member in order, whether a keyword has evaluated it. NULL if none asks. */
    bool *marks;
    const char *missing; /* the property whose absence failed a check */
};

/* Holds the same value against `schema`. A failure of the first is the reason given. */
bool trial_demands(Trial *trial, const json_t *schema);
bool trial_tries(Trial *trial, const json_t *schema);
/* As trial_tries(), but whatever it evaluates stays unmarked. */
bool trial_probes(Trial *trial, const json_t *schema, const json_t *value);

/* Holds an item or a member against `schema`, and marks it. */
bool trial_demands_item(Trial *trial, const json_t *schema, size_t index);
bool trial_demands_member(Trial *trial, const json_t *schema, const char *key, size_t position);

/* Charges for work. False once the budget is spent, after which no verdict counts. */
bool trial_spend(Trial *trial, size_t steps);
bool trial_matches(Trial *trial, const char *pattern, const char *text, size_t size);
/* Whether they are the same, at a charge. */
bool trial_compare(Trial *trial, const json_t *a, const json_t *b);

/* The argument of another keyword in the same object, or NULL. */
static inline const json_t *trial_sibling(const Trial *trial, const char *keyword)
{
    return json_object_get(trial->node->object, keyword);
}
