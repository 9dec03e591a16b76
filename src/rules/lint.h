/* lint.h - finds what a valid rule file probably does not mean. */
#pragma once

#include "rules/set.h"

/* An array of sentences. */
json_t *rule_set_lint(const RuleSet *set);
