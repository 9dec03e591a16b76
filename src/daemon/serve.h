/* serve.h - turns the HTTP requests on one connection into calls through the gate. */
#pragma once

#include "daemon/gate.h"

typedef struct {
    Engine *engine;
    Gate gate;
    const Route *routes;
} Service;

/* Returns when the connection is of no more use. Borrows `fd`. */
void service_serve(const Service *service, int fd);
/* Answers with `reason`, without waiting for a request. */
void service_refuse(int fd, const GError *reason);
