/* queue.h - bytes that wait their turn. A zeroed queue is empty; its user bounds its size. */
#pragma once

#include "base/reader.h"

typedef struct {
    uint8_t *bytes;
    size_t start, size, capacity;
} ByteQueue;

void byte_queue_clear(ByteQueue *queue);
/* Aborts if memory runs out. */
void byte_queue_add(ByteQueue *queue, const void *bytes, size_t size);
/* Both act on the front. The view lasts until the queue next changes. */
Reader byte_queue_view(const ByteQueue *queue);
void byte_queue_drop(ByteQueue *queue, size_t size);
/* Moves up to `capacity` bytes out, and returns how many. */
size_t byte_queue_take(ByteQueue *queue, void *bytes, size_t capacity);
