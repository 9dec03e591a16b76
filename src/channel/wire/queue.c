#include "channel/wire/queue.h"

#include <stdlib.h>

#define SMALLEST_CAPACITY 1024

void byte_queue_clear(ByteQueue *queue)
{
    free(queue->bytes);
    *queue = (ByteQueue){ 0 };
}

static void make_room(ByteQueue *queue, size_t size)
{
    size_t needed = queue->size + size;
    if (queue->start)
        memmove(queue->bytes, queue->bytes + queue->start, queue->size);
    queue->start = 0;
    /* The slack keeps a nearly full queue from moving its bytes at every addition. */
    if (needed + needed / 2 <= queue->capacity)
        return;
    queue->capacity = needed * 2 + SMALLEST_CAPACITY;
    uint8_t *grown = realloc(queue->bytes, queue->capacity);
    if (!grown)
        abort();
    queue->bytes = grown;
}

void byte_queue_add(ByteQueue *queue, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (size > queue->capacity - queue->start - queue->size)
        make_room(queue, size);
    memcpy(queue->bytes + queue->start + queue->size, bytes, size);
    queue->size += size;
}

Reader byte_queue_view(const ByteQueue *queue)
{
    return reader_of(queue->size ? queue->bytes + queue->start : NULL, queue->size);
}

void byte_queue_drop(ByteQueue *queue, size_t size)
{
    queue->size -= size;
    queue->start = queue->size ? queue->start + size : 0;
}

size_t byte_queue_take(ByteQueue *queue, void *bytes, size_t capacity)
{
    size_t size = queue->size < capacity ? queue->size : capacity;
    Reader view = byte_queue_view(queue);
    if (!reader_copy(&view, bytes, size))
        return 0;
    byte_queue_drop(queue, size);
    return size;
}
