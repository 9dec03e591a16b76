/* message.h - MCP's JSON-RPC messages, and the lines that carry them. No I/O. */
#pragma once

#include "base/json.h"
#include "channel/wire/queue.h"

#define MCP_MAX_REQUEST_SIZE ((size_t)4 << 20)
/* Of anything that a server sends. The official SDK reads no more than 10 MiB. */
#define MCP_MAX_ANSWER_SIZE ((size_t)8 << 20)

#define MCP_MODERN_VERSION "2026-07-28"
#define MCP_LEGACY_VERSION "2025-11-25"
#define MCP_META(key) "io.modelcontextprotocol/" key
#define MCP_TOOLS_CHANGED "notifications/tools/list_changed"

enum {
    RPC_NOT_JSON = -32700,
    RPC_BAD_REQUEST = -32600,
    RPC_NO_METHOD = -32601,
    RPC_BAD_PARAMS = -32602,
    RPC_INTERNAL = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_BAD_VERSION = -32022,
};

bool mcp_is_legacy_version(const char *version);
/* A new array, the newest first. */
json_t *mcp_versions(void);
/* Our name and version, as a new object. */
json_t *mcp_implementation(void);

/* Refuses duplicate keys. A string may hold a NUL, so read names with mcp_text(). */
json_t *mcp_parse(Reader text, GError **error);
/* NULL unless it is a string with no NUL. */
const char *mcp_text(const json_t *object, const char *key);
/* UTF-8, with a mark in place of each stray byte or NUL. The caller frees it. */
char *mcp_text_of_bytes(Reader bytes);
/* With its newline. The caller frees it. */
char *mcp_line(const json_t *message);

/* Each takes its last argument. A NULL `id` is left out, and so are NULL `params`. */
json_t *rpc_request(const json_t *id, const char *method, json_t *params);
json_t *rpc_result(const json_t *id, json_t *result);
json_t *rpc_error(const json_t *id, int code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* The message's ID, if it has a valid one. */
const json_t *rpc_id(const json_t *message);
/* 0 unless it is an error. */
int rpc_error_code(const json_t *message);

/* The results of a tool: text; an object, which it takes; and a failure for the model to read. */
json_t *mcp_result_of_text(const char *text, bool failed);
json_t *mcp_result_of_object(json_t *object);
json_t *mcp_result_of_error(const GError *error);

/* An HTTP header's value for this text, and back. The second is NULL if it is malformed. */
char *mcp_header_encode(const char *text);
char *mcp_header_decode(const char *value);

/* Splits a stream into lines, holding no more than `max_size` of one. */
typedef struct {
    size_t max_size;
    ByteQueue unread;
    size_t searched;
    bool skipping;
} McpLines;

typedef enum {
    LINE_NONE,
    LINE_WHOLE,    /* without its ending; it lasts until bytes are next added */
    LINE_TOO_LONG, /* said once for each such line, whose rest is then dropped */
} LineState;

void mcp_lines_add(McpLines *lines, const void *bytes, size_t size);
LineState mcp_lines_next(McpLines *lines, Reader *ret);
void mcp_lines_clear(McpLines *lines);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McpLines, mcp_lines_clear)
