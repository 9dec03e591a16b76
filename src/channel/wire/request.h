/* request.h - the message that opens a stream, and the one that ends it. */
#pragma once

#include "channel/wire/frame.h"

#define WIRE_MAX_REQUEST ((size_t)2 * 1024 * 1024)
#define WIRE_MAX_MESSAGE 511
#define WIRE_SEED_SIZE 64

/* Those of a tool that did not find its volume, and of one that found it mounted. */
#define WIRE_STATUS_MISSING 3
#define WIRE_STATUS_IN_USE 4

/* The statuses of a command that never started. */
#define WIRE_STATUS_FAILED 125
#define WIRE_STATUS_CANNOT_RUN 126
#define WIRE_STATUS_NOT_FOUND 127

typedef enum {
    WIRE_RUN = 1,
    WIRE_MOUNT = 2,
    WIRE_MOUNT_SHARE = 3,
    WIRE_WAKE = 4,
    WIRE_FREEZE = 5,
    WIRE_THAW = 6,
    WIRE_SHUT_DOWN = 7,
    WIRE_SYNC = 8,
} WireOperation;

enum {
    WIRE_RUN_TOOL = 1,
    WIRE_RUN_INPUT = 2,
    WIRE_RUN_TTY = 4,
    WIRE_RUN_DETACH = 8,
    WIRE_RUN_IN_WORKSPACE = 16,
    WIRE_REHEARSE = 32,  /* a wake or a run that leaves the workload frozen */
    WIRE_RUN_MAIN = 64,  /* with DETACH, starts it unless it is there; without, attaches to it */
    WIRE_RUN_KEPT = 128, /* it outlasts a hang-up; with no arguments, attaches to the last such */
};

/* The text of the end that answers such a start. */
#define WIRE_MAIN_WAS_THERE "was there"

/* Every request has every field. Strings are never NULL once parsed; "" asks for the default. */
typedef struct {
    uint8_t operation;
    uint64_t clock; /* the host's, in microseconds since 1970 */

    uint8_t flags;
    uint16_t rows, columns;
    uint64_t timeout_ms;
    const char *user, *workdir;
    const char *const *argv, *const *environment;

    const char *hostname, *machine_id;
    Reader seed;
} WireRequest;

/* Fails, adding nothing, if the request is larger than WIRE_MAX_REQUEST. */
MUST_USE bool wire_put_request(ByteQueue *out, uint32_t stream, const WireRequest *request);
/* The result points into `bytes`, and needs wire_request_clear() whether or not this fails. */
MUST_USE bool wire_get_request(Reader bytes, WireRequest *ret);
void wire_request_clear(WireRequest *request);

typedef struct {
    uint8_t status, signal;
    char message[WIRE_MAX_MESSAGE + 1];
} WireEnd;

void wire_put_end(ByteQueue *out, uint32_t stream, const WireEnd *end);
MUST_USE bool wire_get_end(Reader payload, WireEnd *ret);
