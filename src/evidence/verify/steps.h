/* steps.h - the steps that verify.c runs, in order. Each may rely on those before it. */
#pragma once

#include <inttypes.h>

#include "evidence/entries.h"
#include "evidence/verify.h"

#define DAMAGED "evidence.damaged"

/* Returns what it found, in a sentence that the caller frees; or NULL. */
typedef char *Step(Evidence *evidence, GError **error);

Step step_signature, step_files, step_chain, step_hmacs;
Step step_seals, step_approvals, step_references, step_keys;

/* As on the day of the export. */
json_t *evidence_judge_licence(const Evidence *evidence);

void evidence_note(Evidence *evidence, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* NULL if the package has no such file, or it is no public key. */
Key *evidence_key(const Evidence *evidence, const char *name);

typedef bool EntryCheck(Evidence *evidence, const AuditEntry *entry, void *data, GError **error);

/* The earlier approvals and then the run. An error gets the entry's number. */
MUST_USE bool evidence_check_entries(Evidence *evidence, EntryCheck *check, void *data,
                                     GError **error);
