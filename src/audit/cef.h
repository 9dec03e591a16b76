/* cef.h - an entry in ArcSight's Common Event Format. docs/formats.md lists the fields. */
#pragma once

#include "audit/entry.h"

/* One line of ASCII, without a newline. */
void audit_cef_append(GString *text, const AuditEntry *entry);
/* The same for a checkpoint, from its JSON on one line. */
void audit_cef_append_checkpoint(GString *text, const char *checkpoint);
