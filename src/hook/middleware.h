/* middleware.h - the methods of an OpenShell 0.1 supervisor middleware. */
#pragma once

#include "hook/grpc.h"
#include "hook/judge.h"
#include "hook/token.h"

#define PERMIT_HEADER "x-openshell-middleware-kosa8-permit"
#define UNSENT_HEADER "x-openshell-middleware-kosa8-unsent"

typedef struct {
    Judge *judge;
    const Gateway *gateway; /* NULL to believe every caller */
} Middleware;

/* Borrows `middleware`. */
GrpcHandlers middleware_handlers(Middleware *middleware);
