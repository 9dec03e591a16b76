/* The real daemon, with a route table in which one row forgot its class. */
#include "daemon/main.c" // NOLINT(bugprone-suspicious-include)
#include "sandbox/operations.h"

const Route api_routes[] = {
    { "POST", "/v1/system/prune", .action = "system.prune", .operation = engine_prune },
    { 0 },
};
