/* report.h - one HTML page for an assessor. It has no script, and loads nothing. */
#pragma once

#include "evidence/verify.h"

/* Of each table. The page says when there were more. */
#define REPORT_MAX_ROWS 10000

/* `evidence` must have passed evidence_verify(). */
GString *evidence_report(const Evidence *evidence);
