/* licence.h - the site licence: its text, its signed record, and what that is worth on a day.
 *
 * It is only ever reported: nothing may be allowed or refused by it. docs/licence.md describes it.
 */
#pragma once

#include "crypto/envelope.h"

#define LICENCE_MAX_SIZE (16 << 10)

/* Its members, and its `digest`. `source` names it in errors. Fails with "licence.invalid". */
json_t *licence_parse(const char *source, const char *text, GError **error);

/* What a host keeps and evidence carries. It checks nothing. */
json_t *licence_record(const char *text, const json_t *signature, const Key *issuer);
/* The form alone. Fails with "licence.damaged" or "licence.incompatible". */
MUST_USE bool licence_check_record(const json_t *record, GError **error);

/* A report has a `state`, and a `summary` in one sentence. This one verifies the record, and adds
 * the licence's members and the `issuer`'s key ID. `time` is RFC 3339 in UTC. */
json_t *licence_report(const json_t *record, const char *time, GError **error);
/* For one that is there and does not verify. It repeats nothing that the licence claims. */
json_t *licence_report_invalid(const GError *problem);
json_t *licence_report_absent(void);
