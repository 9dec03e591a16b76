/* view.h - a log as it stood at one moment, to be read while the daemon writes. Needs no daemon. */
#pragma once

#include "audit/anchor.h"

/* For one thread at a time. */
typedef struct {
    char *folder;
    AuditKey *key;
    AuditAnchor anchor; /* just before the first entry that is kept */
    AuditPosition tip;  /* just after the last that is acknowledged */
} AuditView;

/* Fails with "audit.damaged", or "audit.not_found" if there is no log. */
AuditView *audit_view_open(const char *folder, GError **error);
void audit_view_free(AuditView *view);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AuditView, audit_view_free)

/* Whether entries have been retired since the view was opened. */
bool audit_view_is_stale(const AuditView *view);
/* `position`, or the anchor's if the entries up to `position` have been retired. */
AuditPosition audit_view_resume(const AuditView *view, const AuditPosition *position);
/* Whether the entry that `position` names still ends there. */
bool audit_view_holds(const AuditView *view, const AuditPosition *position);
