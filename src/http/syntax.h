/* syntax.h - which bytes each part of a message may hold. Parsing and writing share these. */
#pragma once

#include "http/head.h"

#define HTTP_MAX_METHOD_LENGTH 32

bool http_is_token(Reader text);
bool http_is_value_byte(uint8_t byte);
bool http_is_value(Reader text);
/* Without the spaces and tabs at either end. */
Reader http_trim(Reader text);
bool http_equals_any_case(Reader text, const char *word);

/* The rules that hold between the fields of a head, and for each of them. */
MUST_USE bool http_head_check(const HttpHead *head, GError **error);
/* Copies `text` into the head's storage. NULL if it does not fit or holds a NUL. */
const char *http_head_store(HttpHead *head, Reader text);
HttpHead *http_head_new(void);

static inline Reader http_text(const char *text)
{
    return reader_of(text, strlen(text));
}
