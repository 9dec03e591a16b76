/* native.h - kosa8's own tools. They act through the native API, as the agent. */
#pragma once

#include "mcp/pipe.h"

typedef struct {
    ApiClient api;
    int cancel_fd;
} NativeContext;

/* An object by name; and one member, or NULL. Both last as long as the process. */
const json_t *mcp_native_definitions(void);
const json_t *mcp_native_definition(const char *name);

/* The result for a client. The arguments have been checked against the definition. */
json_t *mcp_native_call(const NativeContext *context, const char *name, const json_t *arguments,
                        GError **error);
