/* mcp.h - what the `kosa8 mcp` commands share. */
#pragma once

#include "cli/create.h"

extern const Command mcp_serve_command, mcp_add_command, mcp_pins_command, mcp_approve_command;

/* The caller's servers, as an object by name. */
json_t *mcp_fetch_servers(GError **error);
/* The description of a server's sandbox, or NULL if that is gone. */
json_t *mcp_fetch_sandbox(const json_t *server);
/* Refuses an unknown name among those of --mcp, which may be NULL. */
MUST_USE bool mcp_check_servers(const char *const *names, GError **error);

/* Indented, sorted and in ASCII, so that no character can hide. The caller frees it. */
char *mcp_visible_json(const json_t *value);
void mcp_print_indented(const char *text);

/* How a person says yes. */
typedef struct {
    bool yes;        /* without being asked */
    const char *key; /* or NULL */
    bool quiet;      /* print nothing on standard output */
} Consent;

/* Refuses early if the daemon's `reply` says that a signature is needed, and there is no key. */
MUST_USE bool mcp_check_key(const Consent *consent, const json_t *reply, GError **error);
/* Adds a "signature" to `args`, if there is a key. */
MUST_USE bool mcp_sign(const Consent *consent, const char *statement, json_t *args, GError **error);

/* Shows what awaits approval among the pins of `server`, and accepts it. `tools` narrows that, and
 * `expected` is the fingerprint that it must have; either may be NULL. Returns the new pins. */
json_t *mcp_accept(json_t *server, const char *const *tools, const char *expected,
                   const Consent *consent, GError **error);

/* Builds an image that holds the npm package `spec`, on the image in `options` if there is one.
 * Returns {image, command, source}. */
json_t *mcp_npm_build(const char *spec, const CreateOptions *options, GError **error);
