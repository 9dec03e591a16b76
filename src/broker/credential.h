/* credential.h - finds a placeholder in a header's value, and writes the real value in its place.
 */
#pragma once

#include "base/secret.h"
#include "base/writer.h"

#define CREDENTIAL_MAX_AROUND 256

/* How the guest presented a placeholder. */
typedef struct {
    bool basic;
    char before[CREDENTIAL_MAX_AROUND]; /* such as "Bearer ", or in Basic "user:" */
    char after[CREDENTIAL_MAX_AROUND];  /* in Basic, ":password" if it stood for the user */
} Presentation;

/* Whether the value is the placeholder: alone, after a scheme such as Bearer, or as either half of
 * Basic. The comparison takes constant time. */
MUST_USE bool credential_presented(const char *value, const char *placeholder, Presentation *ret);
/* Whether the text holds the placeholder anywhere: plain, percent-encoded or in Basic. */
bool credential_mentioned(const char *text, const char *placeholder);

/* Room enough for credential_write(). */
size_t credential_size(const Secret *value);
/* The header's real value, and a NUL. It makes no copy of `value` outside `out`. */
void credential_write(const Presentation *presentation, Secret *value, Writer *out);
