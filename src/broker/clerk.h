/* clerk.h - the broker's end of rules/line.h. One thread talks, so that none waits without end. */
#pragma once

#include "rules/engine.h"

#define CLERK_ANSWER_MS 5000
#define CLERK_MAX_WAITING 1024

/* Takes `question`. NULL if no answer came in time; a call that is allowed after that is reported
 * as unsent. */
json_t *clerk_ask(char *question);
/* Waits too, so that the history has the outcome before the guest has its answer. */
void clerk_report(int64_t entry, RuleOutcome outcome);
/* As permit_redeem(), with the key that the daemon gave this broker. */
MUST_USE bool clerk_redeem(const char *permit, const char *digest);
