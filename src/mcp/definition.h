/* definition.h - a tool's definition, and what it lets through. No I/O. */
#pragma once

#include "base/json.h"

#define DEFINITION_MAX_SIZE ((size_t)256 << 10)
#define DEFINITION_MAX_DEPTH 64
#define DEFINITION_MAX_NAME_LENGTH 128
/* Between a server's name and its tool's. */
#define TOOL_SEPARATOR "__"

/* 1 to 128 letters, digits, '_', '-' and '.'. */
bool definition_name_is_valid(const char *name);
/* Refuses one that could not be shown, stored or enforced. The rest need one that passed. */
MUST_USE bool definition_check(json_t *definition, GError **error);

/* What a client is shown, under this name. */
json_t *definition_export(const json_t *definition, const char *name);
/* The headers by which a modern HTTP server wants a call repeated. */
json_t *definition_headers(const json_t *definition, const json_t *arguments);

/* Fails with "arguments.invalid". */
MUST_USE bool definition_check_arguments(const json_t *definition, const json_t *arguments,
                                         GError **error);
/* The parts of a server's result that a client gets. Fails with "result.denied". */
json_t *definition_filter_result(const json_t *definition, const json_t *result, GError **error);
