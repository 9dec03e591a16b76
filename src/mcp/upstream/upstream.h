/* upstream.h - a conversation with a third-party server, of either era. The server is hostile.
 *
 * Any thread may use one. */
#pragma once

#include "mcp/message.h"
#include "mcp/pipe.h"

#define UPSTREAM_MAX_PAGES 64
#define UPSTREAM_MAX_TOOLS 1024

typedef struct McpUpstream McpUpstream;

/* One request's wait for its answer. */
typedef struct {
    McpPatience patience;
    /* Optional. It gets the params of each notice of progress, and may change them. */
    void (*progress)(void *context, json_t *params);
    void *context;
    bool sent; /* set once the server may have seen the request */
} McpWait;

/* Wakes the sandbox of `server`, a stored record, and greets the server there. `api` must outlast
 * the result. */
McpUpstream *mcp_upstream_open(const ApiClient *api, const json_t *server, Deadline deadline,
                               GError **error);
McpUpstream *mcp_upstream_ref(McpUpstream *upstream);
void mcp_upstream_unref(McpUpstream *upstream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McpUpstream, mcp_upstream_unref)

/* Whether it has ended, or forgotten us, so that only a new conversation will do. */
bool mcp_upstream_is_over(const McpUpstream *upstream);
void mcp_upstream_give_up(McpUpstream *upstream);
/* Whether it has announced a change since its tools were last listed. */
bool mcp_upstream_has_news(const McpUpstream *upstream);

/* The definitions on all its pages, unchecked. */
json_t *mcp_upstream_list(McpUpstream *upstream, Deadline deadline, GError **error);
/* The result of calling the tool of this definition, unchecked. If the server answers with an
 * error, that is "server.refused". */
json_t *mcp_upstream_call(McpUpstream *upstream, const json_t *definition, json_t *arguments,
                          McpWait *wait, GError **error);
