/* refusal.h - each reason for which the broker refuses a request, and what it tells the guest. */
#pragma once

typedef enum {
    REFUSAL_NONE,
    REFUSAL_MALFORMED,
    REFUSAL_NO_ROUTE,
    REFUSAL_METHOD,
    REFUSAL_PATH,
    REFUSAL_NO_PLACEHOLDER,
    REFUSAL_FOREIGN_TOKEN,
    REFUSAL_STRAY_PLACEHOLDER,
    REFUSAL_NO_SECRET,
    REFUSAL_BUDGET,
    REFUSAL_UPLOAD,
    REFUSAL_WRONG_NAME,
    REFUSAL_EGRESS,
    REFUSAL_UNREACHABLE,
    REFUSAL_UNTRUSTED,
    REFUSAL_PROXY,
    REFUSAL_BAD_ANSWER,
    REFUSAL_RULE,
    REFUSAL_GOVERNED,
    REFUSAL_NO_PERMIT,
    REFUSAL_COUNT,
} Refusal;

typedef struct {
    unsigned status;
    const char *reason; /* a stable word */
    const char *message, *fix;
    const char *rule; /* the built-in call rule that it stands for, if any */
} RefusalText;

const RefusalText *refusal_text(Refusal refusal);
