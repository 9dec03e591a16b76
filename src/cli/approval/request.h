/* request.h - request files: making, reading and writing them. */
#pragma once

#include "cli/command.h"
#include "govern/approval/record.h"

typedef struct {
    const char *path, *key, *reason;
    int64_t valid_ms; /* 0 for as long as the policy allows */
} RequestOptions;

// clang-format off
#define REQUEST_OPTIONS(o)                                                                         \
    { "key", 0, OPTION_TEXT, &(o).key, "KEY", "Sign the request: a PEM file or a pkcs11: URI" },   \
    { "reason", 0, OPTION_TEXT, &(o).reason, "TEXT", "Tell the approvers why" },                   \
    { "valid-for", 0, OPTION_DURATION, &(o).valid_ms, "TIME", "Have the request expire sooner" }
// clang-format on

/* Signs a request, writes it and says what to do next. `described` is an array of calls as the
 * daemon describes them: {step, needed, disclosure}. */
MUST_USE bool request_write(const Invocation *call, const RequestOptions *options,
                            const json_t *described, GError **error);

ApprovalRecord *request_file_read(const char *path, GError **error);
MUST_USE bool request_file_write(const char *path, const ApprovalRecord *record, GError **error);
