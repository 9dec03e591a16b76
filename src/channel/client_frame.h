/* client_frame.h - the frames of kosa8-stream/1, which clients speak to the daemon after a 101. */
#pragma once

#include "channel/wire/queue.h"

#define CLIENT_FRAME_MAX_PAYLOAD ((size_t)65536)
/* The daemon always has room for this much input beyond what it has reported as taken. */
#define CLIENT_INPUT_WINDOW ((size_t)256 * 1024)

typedef enum {
    CLIENT_FRAME_STDIN = 0, /* an empty one ends the input */
    CLIENT_FRAME_STDOUT = 1,
    CLIENT_FRAME_STDERR = 2,
    CLIENT_FRAME_EXIT = 3,
    CLIENT_FRAME_RESIZE = 4,
    CLIENT_FRAME_SIGNAL = 5,
    CLIENT_FRAME_TAKEN = 6,
} ClientFrameType;

typedef struct {
    uint8_t type;
    Reader payload;
} ClientFrame;

void client_frame_put(ByteQueue *out, ClientFrameType type, const void *bytes, size_t size);
void client_frame_put_number(ByteQueue *out, ClientFrameType type, size_t width, uint32_t number);

typedef enum {
    CLIENT_FRAME_WHOLE,
    CLIENT_FRAME_PARTIAL,
    CLIENT_FRAME_OVERSIZED,
} ClientFrameState;

/* Removes a whole frame from `in`. Its payload lasts until bytes are next added there. */
ClientFrameState client_frame_take(ByteQueue *in, ClientFrame *ret);
