/* tool.h - a conversation with one of the guest's file tools, which may not stall for ever. */
#pragma once

#include "base/json.h"
#include "channel/wire/tree.h"

#define TOOL_MAX_SILENCE_S 300

typedef struct Tool Tool;

/* `args` ends with NULL, or is NULL. */
Tool *tool_open(const char *sandbox, const char *route, const char *const *args, GError **error);
Tool *tool_open_with(const char *sandbox, const char *route, const json_t *request, GError **error);
void tool_free(Tool *tool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tool, tool_free)

/* The context is the Tool. A failure is kept for tool_finish(). */
TreeSink tool_sink;
bool tool_has_failed(const Tool *tool);

/* Ends the input, copies at most `max_size` bytes of output to `fd` (-1: none is expected), and
 * fails unless the tool succeeds. */
MUST_USE bool tool_finish(Tool *tool, int fd, uint64_t max_size, GError **error);
