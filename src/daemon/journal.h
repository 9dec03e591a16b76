/* journal.h - the daemon's own messages, from g_message(). They are not evidence; the audit log is.
 */
#pragma once

#include "base/error.h"

/* From now on each message is one dated, escaped line on standard error. */
void journal_start(void);
/* Makes standard error the log file in `home`, which is set aside whenever it grows large. */
MUST_USE bool journal_move_to_file(const char *home, GError **error);
