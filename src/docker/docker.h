/* docker.h - the Docker Engine API, as a client of the native one. docs/docker.md describes it. */
#pragma once

#include "http/client.h"

#define DOCKER_SOCKET_NAME "docker.sock"

/* Returns when the connection is of no more use. Borrows `fd`. */
void docker_serve(const ApiClient *native, int fd);
/* Answers with `reason`, without waiting for a request. */
void docker_refuse(int fd, const GError *reason);
