/* frame.h - the framing of the control channel, for both ends. See docs/guest-protocol.md. */
#pragma once

#include "channel/wire/queue.h"

#define WIRE_OLDEST_VERSION 1
#define WIRE_NEWEST_VERSION 1

#define WIRE_MARKER_SIZE 16
#define WIRE_NONCE_SIZE 16
#define WIRE_HEADER_SIZE 7
/* A whole frame fits the largest write that a virtio port takes. */
#define WIRE_MAX_PAYLOAD (32768 - WIRE_HEADER_SIZE - 1)

/* What each side may send on a stream before the other gives credit back. */
#define WIRE_WINDOW ((size_t)256 * 1024)
#define WIRE_CREDIT_STEP (WIRE_WINDOW / 4)
#define WIRE_MAX_COMMANDS 512
/* Always open: the output of commands that nobody is attached to. */
#define WIRE_LOG_STREAM 0

extern const uint8_t wire_marker[WIRE_MARKER_SIZE];

typedef enum {
    WIRE_CREDIT = 1,
    /* From the host. */
    WIRE_REQUEST_PART = 2,
    WIRE_REQUEST = 3,
    WIRE_STDIN = 4,
    WIRE_STDIN_END = 5,
    WIRE_SIGNAL = 6,
    WIRE_RESIZE = 7,
    WIRE_HANG_UP = 8,
    /* From the guest. */
    WIRE_STDOUT = 16,
    WIRE_STDERR = 17,
    WIRE_STDOUT_END = 18,
    WIRE_END = 19,
} WireType;

typedef struct {
    uint8_t type;
    uint32_t stream;
    Reader payload;
} WireFrame;

typedef struct {
    uint8_t nonce[WIRE_NONCE_SIZE];
    uint16_t oldest, newest;
} WireGreeting;

void wire_put_greeting(ByteQueue *out, const uint8_t nonce[static WIRE_NONCE_SIZE]);
/* The newest version that we share with the sender, or 0. */
unsigned wire_agree_version(const WireGreeting *greeting);

/* One frame, of at most WIRE_MAX_PAYLOAD. */
void wire_put_frame(ByteQueue *out, WireType type, uint32_t stream, const void *bytes, size_t size);
void wire_put_number(ByteQueue *out, WireType type, uint32_t stream, uint32_t number);
MUST_USE bool wire_get_number(Reader payload, uint32_t *ret);
/* Any bytes at all, in frames none of which holds the marker. The last frame has `last_type`. */
void wire_put_split(ByteQueue *out, WireType type, WireType last_type, uint32_t stream,
                    Reader bytes);

typedef enum {
    WIRE_HUNTING,
    WIRE_IN_GREETING,
    WIRE_IN_HEADER,
    WIRE_IN_BODY,
} WirePlace;

/* A zeroed receiver drops everything before the first marker. */
typedef struct {
    WirePlace place;
    bool settled; /* set by the host once it is answered: from then on a marker is only data */
    size_t matched, held;
    WireGreeting greeting;
    WireFrame frame;
    uint8_t buffer[WIRE_MAX_PAYLOAD + 1];
} WireReceiver;

typedef enum {
    WIRE_NEEDS_MORE,
    WIRE_GOT_GREETING, /* in receiver->greeting */
    WIRE_GOT_FRAME,    /* in receiver->frame, until the next call */
    WIRE_BROKEN,       /* the receiver hunts again */
} WireEvent;

/* Consumes `input` as far as the next event. */
WireEvent wire_receive(WireReceiver *receiver, Reader *input);
