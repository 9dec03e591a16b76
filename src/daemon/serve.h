/* serve.h - turns the HTTP requests on one connection into calls through the gate. */
#pragma once

#include "daemon/gate.h"
#include "http/client.h"

struct Service {
    Engine *engine;
    Gate gate;
    const Route *routes;
};

/* Which API a connection speaks. */
typedef enum {
    FACE_NATIVE,
    FACE_DOCKER,
    FACE_TLS, /* the native one, beneath TLS */
} Face;

/* Returns when the connection is of no more use. Borrows `fd`. */
void service_serve(const Service *service, int fd, Face face);
/* Answers with `reason`, without waiting for a request. */
void service_refuse(int fd, Face face, const GError *reason);

/* Whoever is at the other end of a connection. */
typedef struct {
    Caller peer;
    int known; /* atomic: one of its requests has been identified */
} Visitor;

/* As service_serve(), for a peer that the kernel cannot name. */
void service_serve_visitor(const Service *service, Visitor *visitor, int fd);

/* On whose behalf a face, such as the Docker API, calls the native one. */
typedef struct {
    const Service *service;
    Caller caller; /* already admitted */
} Delegate;

/* As service_serve(), for that caller. */
void service_serve_delegate(const Delegate *delegate, int fd);
/* Its calls pass the gate as that caller's own would. Borrows `delegate`. */
ApiClient service_client(Delegate *delegate);
