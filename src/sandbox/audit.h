/* audit.h - gives the log the settings that are in force, and reports on it. */
#pragma once

#include "sandbox/engine.h"

/* From the policy or, only where there is none, from audit.yaml. */
MUST_USE bool engine_configure_audit(Engine *engine, GError **error);
/* After the daemon's last entry. */
void engine_flush_audit(Engine *engine);
/* The caller frees it. */
char *engine_audit_folder(const Engine *engine);

Operation engine_audit_status, engine_audit_reload, engine_audit_checkpoint, engine_audit_verify;
