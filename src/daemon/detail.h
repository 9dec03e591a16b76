/* detail.h - what the audit log may say about a request and its result.
 *
 * An entry cannot be redacted later, so text is concealed unless its key is known to be safe. */
#pragma once

#include "daemon/route.h"

/* What stands in for text that may be sensitive. The caller of `conceal` frees its result. */
typedef struct {
    char *(*conceal)(const void *context, const char *text);
    const void *context;
} Concealer;

bool detail_is_readable(const char *key, const char *text);

/* Each returns a new object. */
json_t *detail_of_arguments(json_t *args, const Concealer *how);
json_t *detail_of_request(RouteClass class, const Request *request);
/* The request and the error, at a bounded size. */
json_t *detail_of_refusal(RouteClass class, const Request *request, const GError *error);
json_t *detail_of_result(const json_t *result);
json_t *detail_of_error(const GError *error);

/* The sandbox, snapshot or image acted on. Borrowed. `result` may be NULL. */
const char *detail_target(const Request *request, const json_t *result);
/* "ok", "denied" or "failed". */
const char *detail_status(const json_t *result, const GError *error);
