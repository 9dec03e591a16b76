/* containers.h - the stream routes that a container needs. */
#pragma once

#include "daemon/request.h"

/* The route's subject is "attach", "wait" or "log". */
Handler serve_attachment;
/* As serve_exec() with a tool, but a container need not be running. */
Handler serve_file_tool;
Handler serve_events;
