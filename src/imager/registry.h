/* registry.h - requests to one registry, with its authentication, redirects and retries. */
#pragma once

#include "imager/web.h"

typedef struct Registry Registry;

/* `credentials` is empty, or as the Kosa8-Registry-Auth header has them. `actions` is "pull" or
 * "pull,push". With no `repository`, it only logs in. It borrows all four. */
Registry *registry_open(const char *name, const char *repository, const char *actions,
                        const char *credentials, GError **error);
void registry_free(Registry *registry);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Registry, registry_free)

/* Such as "manifests", "latest". The caller frees it. */
char *registry_url(const Registry *registry, const char *kind, const char *name);

/* Fails unless the status is a success; with "image.not_found" for a 404. A download that is cut
 * goes on from request->from, which its `receive` must advance. */
MUST_USE bool registry_call(Registry *registry, const WebRequest *request, WebAnswer *answer,
                            GError **error);
