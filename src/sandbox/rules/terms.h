/* terms.h - who makes calls and under which rules; and decisions on those terms, with their log. */
#pragma once

#include "audit/log.h"
#include "rules/engine.h"

/* Never changed once shared. */
typedef struct {
    const char *home; /* borrowed, as is the log */
    AuditLog *audit;
    RuleLayers layers;
    json_t *who; /* {lineage, id, name, ancestors?, owner?} */
    bool in_sandbox;
} Terms;

Terms *terms_new(void);
Terms *terms_ref(Terms *terms);
void terms_unref(Terms *terms);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Terms, terms_unref)

/* `question` needs only its call, permits and approval. Each denial is logged, a failure too.
 * `host` is that of an HTTP call, or NULL. */
MUST_USE bool terms_decide(const Terms *terms, RuleQuestion question, const char *host,
                           RuleDecision *ret, GError **error);
void terms_report(const Terms *terms, int64_t entry, RuleOutcome outcome);
json_t *terms_history(const Terms *terms, int64_t before, unsigned limit, GError **error);
/* Takes `detail`, which names the rule. */
void terms_log(const Terms *terms, const char *action, json_t *detail);
/* As rule_engine_erase(), for the daemon whose state is in `home`. */
MUST_USE bool terms_erase_history(const char *home, const char *lineage, bool may, bool *ret_kept,
                                  GError **error);
