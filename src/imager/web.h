/* web.h - single HTTP exchanges with a registry and the hosts that it names, over libcurl. */
#pragma once

#include "base/error.h"

typedef struct Web Web;

Web *web_new(GError **error);
void web_free(Web *web);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Web, web_free)

typedef struct {
    const char *method, *url;
    const char *authorization, *accept, *content_type; /* each a header's value, or NULL */
    uint64_t from;                                     /* asks for the bytes from here on */

    /* The body, if there is a `content_type`. */
    Reader body;
    /* Optional: sees how much of that has gone. */
    bool (*sent)(void *context, uint64_t size, GError **error);
    /* Optional: takes the body of a success, from `from` on even if the server sends it all. */
    bool (*receive)(void *context, Reader bytes, GError **error);
    void *context;
} WebRequest;

typedef struct {
    long status;
    GByteArray *body;           /* unless `receive` took it */
    char *challenge, *location; /* the second is absolute; either may be NULL */
    int64_t retry_after_ms;
} WebAnswer;

void web_answer_clear(WebAnswer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(WebAnswer, web_answer_clear)

/* Follows no redirect. Any status is a success. "registry.busy" is worth retrying, and
 * "registry.incompatible" means that the server did not speak TLS as it should. */
MUST_USE bool web_exchange(Web *web, const WebRequest *request, WebAnswer *answer, GError **error);
/* The registry has answered. From now on the loopback is dialled only if that is where it was. */
void web_settle(Web *web);

/* Whether two URLs have the same scheme, host and port. */
bool web_same_origin(const char *a, const char *b);
/* An absolute URL from one that may be relative to `base`, or NULL. */
char *web_resolve(const char *base, const char *url);
