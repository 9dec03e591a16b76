/* show.h - a request, for the person who is to sign it. */
#pragma once

#include "govern/approval/record.h"

/* Everything that is signed, on standard output. */
void request_show(const ApprovalRecord *record, bool as_json);
