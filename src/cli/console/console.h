/* console.h - the local page of `kosa8 console`. */
#pragma once

#include "http/head.h"

typedef struct {
    char *authority; /* 127.0.0.1:PORT */
    char *token;
    const char *key; /* that signs approvals, or NULL */
} Console;

typedef struct {
    unsigned status;
    const char *type;
    GBytes *body;
} ConsoleAnswer;

/* The caller frees the body. */
ConsoleAnswer console_answer(const Console *console, const HttpHead *request);
