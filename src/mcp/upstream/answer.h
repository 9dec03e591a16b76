/* answer.h - finds the messages in what `curl --include` prints of a server's answer. No I/O. */
#pragma once

#include "mcp/message.h"

#define ANSWER_SESSION_CAPACITY 1024

/* Start with ANSWER_INIT, and give it bytes with mcp_lines_add(). */
typedef struct {
    McpLines lines;
    unsigned status;
    bool in_body, is_events;
    char session[ANSWER_SESSION_CAPACITY]; /* empty if the server named none */
    ByteQueue data;
} McpAnswer;

#define ANSWER_INIT                                                                                \
    {                                                                                              \
        .lines.max_size = MCP_MAX_ANSWER_SIZE                                                      \
    }

/* *ret is the next message, or NULL if there is none so far. Set `ended` once all bytes are in. */
MUST_USE bool mcp_answer_next(McpAnswer *answer, bool ended, json_t **ret, GError **error);
void mcp_answer_clear(McpAnswer *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McpAnswer, mcp_answer_clear)
