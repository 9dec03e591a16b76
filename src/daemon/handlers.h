/* handlers.h - the routes whose bodies are not JSON: streams, logs, archives and records. */
#pragma once

#include "daemon/request.h"

/* The subject of serve_exec is a built-in tool, or NULL for the caller's command. */
Handler serve_exec, serve_attach, serve_apply, serve_logs;
Handler serve_export, serve_import, serve_seed;
/* The subject is the record's file. */
Handler serve_record, serve_new_record;
